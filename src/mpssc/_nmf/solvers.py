"""One factorization V ≈ WH from one start.

`values` is Vᵀ (n_cells, n_genes), `loadings` is W (n_genes, rank), and `usage` is Hᵀ (n_cells, rank).
"""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from .._numerics.arrays import Block, get_stored_values
from .._numerics.kl_updates import UNROLL_FACTOR, extrapolate_ratios, run_dense_sweep, run_sparse_sweep
from .._numerics.simd import MEDIUM_LANES, allocate_aligned_zeros

_CHECK_INTERVAL = 10
_N_CHECKS_NO_CHANGE = 40
_MAX_CHANGED_FRACTION = 0.001  # Of the labels between two checks. With at most 1,000 cells, none may change.
_MAX_MOMENTUM = 0.9
_N_WARMUP_ITER = 3


@dataclass(frozen=True)
class NmfRun:
    """The result of one start."""

    loadings: np.ndarray
    usage: np.ndarray
    objective: float
    n_iter: int
    converged: bool

    @property
    def labels(self) -> np.ndarray:
        """Each cell's largest factor. Shape (n_cells,)."""
        return self.usage.argmax(axis=1)


def scale_factors(loadings: np.ndarray, usage: np.ndarray, scaling: str) -> tuple[np.ndarray, np.ndarray]:
    """Scale the columns of W to sum to 1, preserving WH. With `scaling="raw"`, return the factors unchanged."""
    if scaling == "raw":
        return loadings, usage
    sums = loadings.sum(axis=0)
    return loadings / np.where(sums > 0, sums, 1), usage * sums


def pad_values(values: Block) -> Block:
    """Pad dense `values` with zeros to the multiples that the dense sweep requires. Padded input is not copied."""
    if sparse.issparse(values):
        return values
    padding = (-values.shape[0] % UNROLL_FACTOR, -values.shape[1] % MEDIUM_LANES)
    return np.ascontiguousarray(np.pad(values, [(0, size) for size in padding]) if any(padding) else values)


class _KlState:
    """The factors during KL updates. `loadings` and `usage` are views of the padded arrays in `flat_buffers`."""

    def __init__(self, values: Block, loadings: np.ndarray, usage: np.ndarray) -> None:
        self._values = pad_values(values)
        self._total = float(get_stored_values(self._values).sum(dtype=np.float64))
        self.rounding_error = 1e-7 * self._total  # Of the divergence, which is a difference of sums of this size.
        self._is_sparse = sparse.issparse(values)
        n_cells, n_genes = self._values.shape
        rank = usage.shape[1]
        padded_rank = rank + -rank % MEDIUM_LANES if self._is_sparse else rank
        order = "C" if self._is_sparse else "F"
        self._padded_loadings = allocate_aligned_zeros((n_genes, padded_rank), values.dtype, order)
        self._numerators = allocate_aligned_zeros((n_genes, padded_rank), values.dtype, order)
        self._padded_usage = np.zeros((n_cells, padded_rank), values.dtype)
        self.flat_buffers = (self._padded_loadings.ravel("K"), self._padded_usage.ravel())
        self.loadings = self._padded_loadings[: len(loadings), :rank]
        self.usage = self._padded_usage[: len(usage), :rank]
        self.loadings[:] = loadings
        self.usage[:] = usage

    def update_factors(self, *, compute_loss: bool) -> float:
        """Update H and then W. If `compute_loss` is True, return the divergence from before the update."""
        values = self._values
        loadings = self._padded_loadings
        usage = self._padded_usage
        numerators = self._numerators
        model_total = float(loadings.sum(axis=0, dtype=float) @ usage.sum(axis=0, dtype=float)) if compute_loss else 0
        scales = _invert_column_sums(loadings)
        numerators.fill(0)
        if self._is_sparse:
            marker = (0,) * (usage.shape[1] // MEDIUM_LANES)
            log_term = run_sparse_sweep(
                values.data, values.indices, values.indptr, loadings, scales, usage, numerators, compute_loss, marker
            )
        else:
            log_term = run_dense_sweep(values, loadings.T, scales, usage, numerators.T, compute_loss)
        numerators *= _invert_column_sums(usage)
        loadings *= numerators
        return log_term - self._total + model_total

    def finalize_run(self, n_iter: int, converged: bool) -> NmfRun:
        """Return the current factors and their divergence. The state must not be used afterwards."""
        loadings = self.loadings.astype(np.float64)
        usage = self.usage.astype(np.float64)
        return NmfRun(loadings, usage, self.update_factors(compute_loss=True), n_iter, converged)


def _invert_column_sums(factor: np.ndarray) -> np.ndarray:
    return 1 / np.maximum(np.ones(len(factor), factor.dtype) @ factor, 1e-30)


def run_brunet(values: Block, loadings: np.ndarray, usage: np.ndarray, max_iter: int, scaling: str) -> NmfRun:
    """Run Brunet's updates until the labels are unchanged for more than 40 consecutive checks, as R NMF does."""
    state = _KlState(values, loadings, usage)
    labels = np.full(len(usage), -1)
    n_unchanged = 0
    for n_iter in count(1):
        state.update_factors(compute_loss=False)
        if n_iter % _CHECK_INTERVAL == 0:
            for factor in (state.loadings, state.usage):
                np.maximum(factor, np.finfo(np.float64).eps, out=factor)
            previous_labels = labels
            _, scaled_usage = scale_factors(state.loadings, state.usage, scaling)
            labels = scaled_usage.argmax(axis=1)
            n_unchanged = n_unchanged + 1 if np.mean(previous_labels != labels) < _MAX_CHANGED_FRACTION else 0
        if n_unchanged > _N_CHECKS_NO_CHANGE or n_iter == max_iter:
            break
    return state.finalize_run(n_iter, n_unchanged > _N_CHECKS_NO_CHANGE)


def run_accelerated(values: Block, loadings: np.ndarray, usage: np.ndarray, max_iter: int, tol: float) -> NmfRun:
    """Run Brunet's updates with momentum, until ten of them change the divergence by less than `tol` times itself."""
    state = _KlState(values, loadings, usage)
    min_value = np.float32(1e-9 * np.sqrt(get_stored_values(values).mean()))
    previous_buffers = [buffer.copy() for buffer in state.flat_buffers]
    objective = np.inf
    max_momentum = _MAX_MOMENTUM
    converged = False
    for n_iter in count(1):
        is_check = n_iter % _CHECK_INTERVAL == 0
        loss = state.update_factors(compute_loss=is_check)
        if is_check:
            decrease = objective - loss
            objective = loss
            converged = abs(decrease) <= tol * objective + state.rounding_error
            if decrease < 0:
                max_momentum *= 0.8
        if converged or n_iter == max_iter:
            break
        # The first updates only correct the scale of the random start, so they are not extrapolated.
        momentum = np.float32(min(max(n_iter - _N_WARMUP_ITER, 0) / n_iter, max_momentum))
        for buffer, previous in zip(state.flat_buffers, previous_buffers, strict=True):
            extrapolate_ratios(buffer, previous, momentum, min_value)
    return state.finalize_run(n_iter, converged)


def run_frobenius(values: Block, loadings: np.ndarray, usage: np.ndarray, max_iter: int, tol: float) -> NmfRun:
    """Minimize ½‖V − WH‖² by scikit-learn's coordinate descent."""
    from sklearn.decomposition import NMF

    model = NMF(usage.shape[1], init="custom", max_iter=max_iter, tol=tol)
    scale = np.sqrt(values.mean() / (loadings.mean(axis=0) @ usage.mean(axis=0)))
    usage = model.fit_transform(values, W=usage * scale, H=np.ascontiguousarray(loadings.T * scale))
    return NmfRun(model.components_.T, usage, model.reconstruction_err_**2 / 2, model.n_iter_, model.n_iter_ < max_iter)
