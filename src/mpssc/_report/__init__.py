"""One HTML page about a clustering."""

from .page import report

__all__ = ["report"]
