"""The architecture of the package, and the effects of importing it."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import mpssc

# A package may import only from the layers after its own.
LAYERS = [
    {"_report"},
    {"tl", "pl", "get", "metrics", "datasets", "_estimator"},
    {"_arguments"},
    {"_storage"},
    {"_readers"},
    {"_annotation"},
    {"_evaluation"},
    {"_labeling"},
    {"_nmf", "_spatial"},
    {"_consensus"},
    {"_model"},
    {"_tree"},
    {"_solver"},
    {"_kernels"},
    {"_preprocessing"},
    {"_numerics"},
    {"_validation", "_progress", "_docs"},
]
DEPTH_BY_PACKAGE = {name: depth for depth, names in enumerate(LAYERS) for name in names}
ROOT = Path(mpssc.__file__).parent


def iter_nodes(node_type):
    """Yield the module path, as a tuple of names, and each AST node of `node_type` in the package."""
    for path in sorted(set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}):
        module = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, node_type):
                yield module, node


def iter_imports():
    """Yield the importing module, the level of the relative import, and the dotted name that is imported."""
    for module, node in iter_nodes(ast.Import | ast.ImportFrom):
        prefix = f"{node.module}." if getattr(node, "module", None) else ""
        for alias in node.names:
            yield module, getattr(node, "level", 0), prefix + alias.name


def test_imports_follow_layers():
    for module, level, name in iter_imports():
        if level == len(module):
            assert DEPTH_BY_PACKAGE[name.split(".")[0]] > DEPTH_BY_PACKAGE[module[0]], (module, name)


def test_algorithms_do_not_import_anndata():
    for module, level, name in iter_imports():
        if level == 0 and name.split(".")[0] in ("anndata", "scanpy"):
            assert DEPTH_BY_PACKAGE[module[0]] <= DEPTH_BY_PACKAGE["_readers"], module
            assert "._" not in name, module


def test_only_numerics_imports_numba():
    packages = {module[0] for module, _, name in iter_imports() if "numba" in name or "jit_compile" in name}
    assert packages == {"_numerics", "_progress"}


def test_only_storage_and_readers_access_uns():
    packages = {module[0] for module, node in iter_nodes(ast.Attribute) if node.attr == "uns"}
    assert packages == {"_storage", "_readers"}


@pytest.mark.slow
def test_import_without_docstrings_leaves_numba_usable():
    code = "import mpssc, numba; exec('def f(x): return x + 1'); print(numba.njit(f)(1))"
    result = subprocess.run([sys.executable, "-OO", "-c", code], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("2\n", "")
