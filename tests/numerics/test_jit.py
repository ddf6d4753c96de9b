"""Compilation, its cache, and the vectorizable elementary functions."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mpssc
from mpssc._numerics.jit import approximate_log, approximate_negative_exp


def test_approximate_exp_and_log():
    x = np.linspace(0, 50, 997, dtype=np.float32)
    np.testing.assert_allclose([approximate_negative_exp(value) for value in x], np.exp(-x.astype(float)), rtol=5e-6)
    x = np.geomspace(1e-30, 1e30, 997, dtype=np.float32)
    np.testing.assert_allclose([approximate_log(value) for value in x], np.log(x.astype(float)), rtol=1e-6, atol=1e-7)


def test_jit_cache_invalidated_by_shared_code(tmp_path):
    shutil.copytree(Path(mpssc.__file__).parent, tmp_path / "shared", ignore=lambda *_: ["__pycache__", "__init__.py"])
    caller = "from ._numerics.jit import *\n@jit_compile\ndef f(x): return approximate_negative_exp(x)"
    (tmp_path / "shared" / "user.py").write_text(caller)
    code = "import numpy; from shared.user import f; print(round(f(numpy.float32(0)), 3))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "1.0\n"
    jit = tmp_path / "shared" / "_numerics" / "jit.py"
    jit.write_text(jit.read_text("utf-8").replace("return series *", "return 2 * series *"), "utf-8")
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "2.0\n"


@pytest.mark.slow
def test_jit_without_cache_directory():
    # With only this locator numba has no cache directory, as in a read-only install without a home directory.
    code = "from mpssc._numerics.jit import approximate_negative_exp as f; print(f(0.0), f.stats.cache_path)"
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == ["1.0", "None"]


@pytest.mark.slow
def test_jit_reports_compilation_and_replaces_corrupt_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code = "import numpy; from mpssc._numerics.jit import approximate_negative_exp as f; print(f(numpy.float32(0)))"
    for _ in range(2):
        first, second = (subprocess.run([sys.executable, "-c", code], capture_output=True, text=True) for _ in range(2))
        assert first.stdout == second.stdout == "1.0\n"
        assert (first.stderr.count("compiling"), second.stderr) == (1, "")
        files = list(tmp_path.rglob("*.nb?"))
        assert files
        for path in files:
            path.write_bytes(b"")
