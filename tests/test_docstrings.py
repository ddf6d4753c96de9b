"""The docstring of every public function."""

import doctest
import inspect
import re

import pytest
import scanpy as sc
from matplotlib import pyplot as plt

import mpssc

MODULES = (mpssc.tl, mpssc.pl, mpssc.get, mpssc.metrics, mpssc.datasets)
PUBLIC_OBJECTS = [mpssc.report, mpssc.MPSSC, *(getattr(module, name) for module in MODULES for name in module.__all__)]
parametrize_public_objects = pytest.mark.parametrize(
    "public", PUBLIC_OBJECTS, ids=lambda public: f"{public.__module__}.{public.__name__}"
)


@parametrize_public_objects
def test_docstring_describes_each_parameter(public):
    section = inspect.getdoc(public).split("Parameters\n----------\n")[1].split("\n\n")[0]
    described = ", ".join(re.findall(r"^\S.*", section, re.MULTILINE)).split(", ")
    assert sorted(described) == sorted(inspect.signature(public).parameters)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(scanpy|anndata)", "ignore:The selected number")
@parametrize_public_objects
def test_docstring_example(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: None)
    example = doctest.DocTestParser().get_doctest(public.__doc__, {"mpssc": mpssc, "sc": sc}, public.__name__, None, 0)
    n_failed, n_attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert n_attempted > 0
    assert n_failed == 0
