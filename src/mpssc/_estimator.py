"""The model as a scikit-learn clusterer."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._annotation.reference import ReferenceModel, select_training_rows
from ._docs import fill_parameter_docs
from ._model.fit import fit
from ._model.settings import MAX_CLUSTERS, resolve_settings
from ._model.view_selection import preprocess_matrices
from ._numerics.chunked import ChunkedMatrix
from ._numerics.parallel import use_thread_pool
from ._validation import check_integer, check_n_jobs, resolve_seed


@fill_parameter_docs
class MPSSC(ClusterMixin, BaseEstimator):
    """Multi-kernel sparse spectral clustering of the rows of an array, as :func:`~mpssc.tl.cluster` does it.

    Parameters
    ----------
    n_clusters
        The number of clusters; None chooses it.

    Attributes
    ----------
    labels_, coarse_labels_, fine_labels_
        The labels at the three levels, with 0 the largest cluster.
    n_clusters_
        The number of clusters in `labels_`.
    splits_
        The gap, the strength and the test of each split, by the number of clusters that it leads to.

    Examples
    --------
    >>> points = sc.datasets.pbmc68k_reduced().obsm["X_pca"]
    >>> model = mpssc.MPSSC().fit(points[:500])
    >>> model.predict(points[500:]).shape
    (200,)

    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        preset: str = "default",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.preset = preset
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: None = None) -> MPSSC:
        """Cluster the rows of `X`, of shape (n_samples, n_features), without transforming them. `y` is ignored."""
        matrix = ChunkedMatrix(validate_data(self, X, accept_sparse="csr", ensure_min_samples=2))
        rng = np.random.default_rng(resolve_seed(self.random_state))
        settings = resolve_settings(len(matrix), self.preset)
        check_n_jobs(self.n_jobs)
        with use_thread_pool(self.n_jobs):
            data = preprocess_matrices({"X": matrix}, settings)
            candidates = None
            if self.n_clusters is not None:
                candidates = [
                    check_integer("n_clusters", self.n_clusters, 1, min(len(data.distinct_rows), MAX_CLUSTERS))
                ]
            model = fit(data, settings, candidates, rng).model
            labels = model.label_levels()
            self.coarse_labels_ = labels["coarse"]
            self.labels_ = labels["default"]
            self.fine_labels_ = labels["fine"]
            self.n_clusters_ = model.levels["default"]
            self.splits_ = model.splits
            training_rows = select_training_rows(self.labels_, rng)
            self._reference = ReferenceModel.fit(matrix.select_rows(training_rows), self.labels_[training_rows], rng)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the cluster of each row of `X`, or -1 for a row that resembles none. Shape (n_samples,)."""
        check_is_fitted(self)
        matrix = ChunkedMatrix(validate_data(self, X, accept_sparse="csr", reset=False))
        with use_thread_pool(self.n_jobs):
            return self._reference.predict(matrix).labels

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
