"""The base methods. Each clusters one resample at every K, sharing work between the Ks where it can."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from .._model.kernel_model import KernelModel
from .._model.rounding import compute_kmeans_points, fit_microclusters
from .._model.settings import FAST_SETTINGS, Settings, resolve_settings
from .._numerics.arrays import sample_indices
from .._numerics.chunked import ChunkedMatrix
from .._numerics.kmeans import compute_centroids, fit_kmeans
from .._numerics.labels import relabel_consecutively
from .._numerics.linkage import LINKAGES, compute_linkage, cut_linkage
from .._numerics.nearest import find_nearest_index
from .._numerics.pam import fit_pam
from .._preprocessing.projection import compute_principal_coordinates, scale_to_float32
from .._preprocessing.views import create_views
from .._validation import check_integer, check_option
from .data import MAX_PAIRWISE_CELLS, InputKind, ResampleData
from .leiden import LeidenGraph

_MAX_LINEAR_METHOD_CELLS = 10_000
_N_SPECTRAL_KMEANS_INIT = 3  # The consensus outvotes the local optima that remain.
_MAX_SPECTRAL_KMEANS_CELLS = 2000


class BaseMethod:
    """A clustering method. A resample above `max_cells` is fitted on that many cells, and the rest are assigned."""

    input_kind: ClassVar[InputKind] = "points"
    max_cells: ClassVar[int] = _MAX_LINEAR_METHOD_CELLS

    def calibrate_on(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> BaseMethod:
        """Return the method with any parameters that it estimates once from the whole data set."""
        return self

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield labels of shape (n_rows,) for each K in `ks`."""
        raise NotImplementedError


@dataclass(frozen=True)
class SpectralMethod(BaseMethod):
    """MPSSC, with one solve for all Ks.

    The default rounding is k-means on K eigenvectors, which is stable only where the spectrum supports K. The cuts of a
    tree are also stable between those Ks.
    """

    settings: Settings

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        coordinates = compute_principal_coordinates(ChunkedMatrix(data.get_points()))
        views = create_views(coordinates, self.settings.view_sizes, self.settings.metric[0])
        if self.settings.rounding == "kmeans":
            solution = KernelModel.fit(views, self.settings, max(ks), rng).solve(max(ks), rng)
            return (_fit_sampled_kmeans(compute_kmeans_points(solution, k), k, rng) for k in ks)
        labels, _, builder = fit_microclusters(views, self.settings, max(ks), rng).to_builder().find_clusters()
        return map(builder.build_hierarchy(labels, labels, max(ks)).tree.label_cells, ks)


def _fit_sampled_kmeans(points: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Fit k-means to a sample of `points` (n_rows, n_dims), and label every row by its nearest center."""
    if len(points) <= _MAX_SPECTRAL_KMEANS_CELLS:
        return fit_kmeans(points, n_clusters, _N_SPECTRAL_KMEANS_INIT, rng)
    sample = points[sample_indices(len(points), _MAX_SPECTRAL_KMEANS_CELLS, rng)]
    centers = compute_centroids(sample, fit_kmeans(sample, n_clusters, _N_SPECTRAL_KMEANS_INIT, rng))
    return find_nearest_index(points, centers)


@dataclass(frozen=True)
class KMeansMethod(BaseMethod):
    """Hartigan's k-means, which is also R's default."""

    n_init: int = 1

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        points = scale_to_float32(data.get_points())
        return (fit_kmeans(points, k, self.n_init, rng) for k in ks)


@dataclass(frozen=True)
class HierarchicalMethod(BaseMethod):
    """Agglomerative clustering, with one tree for all Ks."""

    linkage: str
    input_kind = "distances"
    max_cells = MAX_PAIRWISE_CELLS

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        linkage = compute_linkage(data.get_distances(), self.linkage)
        return (cut_linkage(linkage, k) for k in ks)


class PamMethod(BaseMethod):
    """Partitioning around medoids."""

    input_kind = "distances"
    max_cells = MAX_PAIRWISE_CELLS

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        return map(relabel_consecutively, fit_pam(data.get_distances(), np.array(ks)))


@dataclass(frozen=True)
class LeidenMethod(BaseMethod):
    """Leiden, starting from the `resolutions` that come nearest to each K on the whole data set."""

    resolutions: tuple[float, ...] = ()

    def calibrate_on(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> BaseMethod:
        return LeidenMethod(LeidenGraph.from_points(scale_to_float32(data.get_points())).find_resolutions(ks, rng))

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        graph = LeidenGraph.from_points(scale_to_float32(data.get_points()))
        return (graph.find_k_clusters(k, resolution, rng) for k, resolution in zip(ks, self.resolutions, strict=True))


@dataclass(frozen=True)
class EstimatorMethod(BaseMethod):
    """A scikit-learn clusterer. One without a parameter for the number of clusters is fitted once for all Ks."""

    estimator: Any
    input_kind = "features"
    max_cells = MAX_PAIRWISE_CELLS

    def iter_labels(self, data: ResampleData, ks: Sequence[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
        features = data.get_features()
        seeds = {
            name: int(rng.integers(2**31)) for name in self.estimator.get_params() if name.endswith("random_state")
        }
        k_parameter = self._find_k_parameter()
        if k_parameter is None:
            return iter([self._fit_labels(features, seeds)] * len(ks))
        return (self._fit_labels(features, seeds | {k_parameter: k}) for k in ks)

    def _find_k_parameter(self) -> str | None:
        """Return the name of the parameter that sets the number of clusters. In a pipeline, it is the last step's."""
        prefix = ""
        step = self.estimator
        while hasattr(step, "steps"):
            step_name, step = step.steps[-1]
            prefix += f"{step_name}__"
        params = self.estimator.get_params()
        if params.get(f"{prefix}distance_threshold") is not None:
            return None
        return next((prefix + name for name in ("n_clusters", "n_components") if prefix + name in params), None)

    def _fit_labels(self, features: np.ndarray, params: dict[str, int]) -> np.ndarray:
        from sklearn.base import clone

        with threadpool_limits(1, "openmp"):  # The resamples already run in parallel.
            labels = clone(self.estimator).set_params(**params).fit_predict(features)
        if labels.max() < 0:
            raise ValueError(
                f"`method={self.estimator!r}` labels every cell of a resample as noise. Relax its parameters."
            )
        # Each noise point becomes a singleton cluster.
        return relabel_consecutively(np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels))


def create_base_method(method: Any, options: Mapping[str, Any], linkage: str | None, n_cells: int) -> BaseMethod:
    """Validate `method`, `method_kwargs` (here `options`) and `linkage` of `tl.consensus`."""
    if linkage is not None and method != "hierarchical":
        raise ValueError(f"`linkage={linkage!r}` applies only to method='hierarchical'; got method={method!r}.")
    if hasattr(method, "fit_predict") and hasattr(method, "get_params") and not isinstance(method, type):
        from sklearn.base import clone

        return EstimatorMethod(clone(method).set_params(**options))
    check_option("method", method, ("mpssc", "kmeans", "hierarchical", "pam", "leiden"))
    if method == "mpssc":
        return _create_spectral_method(options, n_cells)
    if unknown_options := sorted(set(options) - ({"n_init"} if method == "kmeans" else set())):
        raise ValueError(f"`method_kwargs` has {unknown_options}, but method={method!r} has no such option.")
    if method == "kmeans":
        return KMeansMethod(check_integer("n_init", options.get("n_init", 1), 1))
    if method == "hierarchical":
        linkage = linkage or "average"
        check_option("linkage", linkage, LINKAGES)
        return HierarchicalMethod(linkage)
    return PamMethod() if method == "pam" else LeidenMethod()


def _create_spectral_method(options: Mapping[str, Any], n_cells: int) -> SpectralMethod:
    defaults = {} if {"preset", "variant"} & set(options) else FAST_SETTINGS | {"rounding": "kmeans"}
    settings = resolve_settings(min(n_cells, SpectralMethod.max_cells), **{**defaults, **options})
    if settings.metric not in (("auto",), ("angular",), ("euclidean",)):
        raise ValueError(
            f"`method_kwargs['metric']` must be 'auto', 'angular' or 'euclidean'; got {options['metric']!r}. Pass a "
            "cosine or correlation metric as `metric`."
        )
    if "selection" in options:
        raise ValueError("`method_kwargs['selection']` has no effect, because each resample is clustered at every K.")
    return SpectralMethod(settings)
