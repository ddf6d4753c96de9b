"""Single-cell clusters, their number and their stability, for scanpy."""

from importlib.metadata import version

from . import datasets, get, metrics, pl, tl
from ._estimator import MPSSC
from ._report import report

__all__ = ["MPSSC", "datasets", "get", "metrics", "pl", "report", "tl"]
__version__ = version("mpssc")
