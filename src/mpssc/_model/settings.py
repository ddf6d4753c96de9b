"""The method's parameters. A preset or a variant is a set of values for them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._preprocessing.row_metrics import ROW_METRICS
from .._preprocessing.views import DEFAULT_VIEW_SIZES
from .._solver.problem import SolverParameters
from .._validation import check_integer, check_option, check_real, to_tuple

MAX_CLUSTERS = 500
MAX_DENSE_KERNEL_CELLS = 10_000
MAX_ANCHORS = 8192
_MAX_PAPER_DENSE_CELLS = 5000
_MAX_PAPER_FUSION_CELLS = 500
_DENSE_BYTES_PER_PAIR = 64

# An entry of P is about rank / n_cells, so the default penalties scale with the problem.
_SPARSITY_TIMES_CELLS = 0.1
_ENTROPY_PER_RANK = 0.1


@dataclass(frozen=True)
class Settings:
    """The parameters that `tl.cluster` documents. None is scaled to the data. The field names are stored keys."""

    kernels: str = "anchor"
    metric: tuple[str, ...] = ("auto",)
    view_sizes: tuple[int, ...] = DEFAULT_VIEW_SIZES
    n_neighbors: tuple[int, ...] = (10, 20)
    widths: tuple[float, ...] = (0.7, 1.5)
    normalization: str = "doubly_stochastic"
    n_anchors: int | None = None
    basis_size: int | None = None
    learn_weights: bool = True  # Of the kernels.
    weigh_axes: bool = True
    ridge: float = 0.1
    sparsity: float | None = None
    spare_neighbors: bool = True  # Whether the L1 penalty is reduced between neighbors.
    entropy: float | None = None
    fusion: float = 0.0
    rounding: str = "tree"
    selection: str = "evidence"
    tol: float = 1e-3
    max_iter: int = 500

    def to_solver_parameters(self, n_cells: int, rank: int) -> SolverParameters:
        """Return the solver's constants, with the defaults scaled to the problem."""
        return SolverParameters(
            rank=rank,
            ridge=self.ridge,
            sparsity=_SPARSITY_TIMES_CELLS / n_cells if self.sparsity is None else self.sparsity,
            entropy=_ENTROPY_PER_RANK * rank if self.entropy is None else self.entropy,
            fusion=self.fusion,
            learn_weights=self.learn_weights,
            discount_neighbors=self.spare_neighbors,
            fuse_projector=self.rounding == "kmeans",
            tol=self.tol,
            max_iter=self.max_iter,
        )


# For resamples, which are many and small: one kernel per view, and a loose tolerance.
FAST_SETTINGS: dict[str, Any] = {"n_neighbors": (15,), "widths": (1.2,), "sparsity": 0.0, "tol": 1e-2}
_PAPER_SETTINGS: dict[str, Any] = {
    "metric": ("euclidean",),
    "view_sizes": (),
    "weigh_axes": False,
    "n_neighbors": tuple(range(10, 31, 2)),
    "widths": (1.0, 1.25, 1.5, 1.75, 2.0),
    "sparsity": 1e-4,
    "entropy": 0.2,
    "rounding": "kmeans",
    "tol": 1e-4,
}
_SINGLE_KERNEL = {"n_neighbors": (15,), "widths": (1.5,), "normalization": "symmetric", "ridge": 0.0, "fusion": 0.0}
_VARIANT_SETTINGS: dict[str, dict[str, Any]] = {
    "mpssc": {},
    "pssc": {"learn_weights": False, "weigh_axes": False},
    "ssc": _SINGLE_KERNEL | {"sparsity": 1e-5, "spare_neighbors": False},
    "sc": _SINGLE_KERNEL | {"sparsity": 0.0},
}
_STRING_OPTIONS = {
    "kernels": ("auto", "dense", "anchor"),
    "normalization": ("doubly_stochastic", "symmetric"),
    "rounding": ("tree", "kmeans"),
    "selection": ("evidence", "eigengap"),
}


def resolve_settings(n_cells: int, preset: str = "default", variant: str = "mpssc", **options: Any) -> Settings:
    """Combine the preset, the variant and the `options` that are not None, in increasing order of precedence."""
    check_option("preset", preset, ("default", "paper"))
    check_option("variant", variant, _VARIANT_SETTINGS)
    overrides = {name: _validate_setting(name, value) for name, value in options.items() if value is not None}
    if overrides.get("kernels") == "auto":
        del overrides["kernels"]
    defaults = _get_paper_settings(n_cells) if preset == "paper" or variant in ("sc", "ssc") else {}
    settings = Settings(**(defaults | _VARIANT_SETTINGS[variant] | overrides))
    _check_unused_options(settings, overrides)
    if settings.kernels == "dense" and n_cells > MAX_DENSE_KERNEL_CELLS:
        raise ValueError(
            f"`kernels='dense'` requires at most {MAX_DENSE_KERNEL_CELLS:,} cells; got {n_cells:,}, which would need "
            f"about {_DENSE_BYTES_PER_PAIR * n_cells**2 / 1e9:,.1f} GB. Use kernels='anchor'."
        )
    return settings


def _get_paper_settings(n_cells: int) -> dict[str, Any]:
    if n_cells > _MAX_PAPER_DENSE_CELLS:
        # The paper's fixed λ would outweigh the kernels.
        return _PAPER_SETTINGS | {"kernels": "anchor", "sparsity": None}
    return _PAPER_SETTINGS | {"kernels": "dense", "fusion": 1e-4 if n_cells <= _MAX_PAPER_FUSION_CELLS else 0.0}


def _check_unused_options(settings: Settings, overrides: Mapping[str, Any]) -> None:
    """Raise ValueError for an option that has no effect under the other settings."""
    is_dense = settings.kernels == "dense"
    conditions = {
        "normalization": (not is_dense, "anchor kernels, which are both symmetric and doubly stochastic"),
        "basis_size": (is_dense, "dense kernels, which use no basis"),
        "n_anchors": (is_dense and settings.rounding == "kmeans", "dense kernels and k-means rounding"),
        "entropy": (not settings.learn_weights, "fixed kernel weights"),
    }
    for name, (is_unused, condition) in conditions.items():
        if is_unused and name in overrides:
            raise ValueError(f"`{name}={overrides[name]!r}` has no effect with {condition}. Omit it.")


def _validate_setting(name: str, value: Any) -> Any:
    match name:
        case _ if name in _STRING_OPTIONS:
            check_option(name, value, _STRING_OPTIONS[name])
            return value
        case "metric":
            metrics = to_tuple(name, value)
            for metric in metrics:
                check_option(name, metric, ("auto", "angular", "euclidean", *ROW_METRICS))
            return tuple(dict.fromkeys(metrics))
        case "view_sizes":
            return tuple(check_integer(name, size, 1) for size in to_tuple(name, value, allow_empty=True))
        case "n_neighbors":
            return tuple(check_integer(name, k, 2, 500) for k in to_tuple(name, value))
        case "widths":
            return tuple(check_real(name, width, 0.01, 100) for width in to_tuple(name, value))
        case "n_anchors" | "basis_size":
            return check_integer(name, value, 2, MAX_ANCHORS)
        case "max_iter":
            return check_integer(name, value, 2)
        case "ridge" | "sparsity" | "fusion" | "entropy" | "tol":
            return check_real(name, value, 0, exclude_min=name in ("entropy", "tol"))
    raise ValueError(f"MPSSC has no setting named {name!r}; got {name}={value!r}.")
