"""The toy size, at which CI checks that every benchmark still runs."""

import os

IS_TOY = "MPSSC_TOY_BENCHMARKS" in os.environ


def limit_size(size, toy_limit):
    return min(size, toy_limit) if IS_TOY else size


def limit_cases(cases):
    """Return all `cases`, or only the first at the toy size."""
    return list(cases)[: 1 if IS_TOY else None]
