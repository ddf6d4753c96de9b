"""Small simulated datasets with true labels in `obs["label"]`."""

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.interpolate import CubicSpline


def make_adata(points, labels=None):
    labels = np.zeros(len(points), int) if labels is None else labels
    obs = pd.DataFrame({"label": pd.Categorical(np.asarray(labels).astype(str))}, [f"c{i}" for i in range(len(points))])
    return AnnData(obs=obs, obsm={"X_pca": points})


def make_blobs(sizes=(60, 40, 25), n_dims=20, distance=12.0, seed=0):
    """Return unit Gaussians whose centers are all `distance` apart."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    centers = np.linalg.qr(rng.normal(size=(n_dims, len(sizes))))[0].T * distance / np.sqrt(2)
    return make_adata(centers[labels] + rng.normal(size=(len(labels), n_dims)), labels)


def make_counts(sizes=(60, 40, 25), n_genes=45, background=0.3, seed=0):
    """Return Poisson counts in which gene g is a marker of cluster g mod len(sizes)."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    values = rng.poisson(np.where(labels[:, None] == np.arange(n_genes) % len(sizes), 5, background))
    obs = make_adata(values, labels).obs
    return AnnData(values.astype(np.float32), obs, pd.DataFrame(index=[f"g{g}" for g in range(n_genes)]))


def make_batched_blobs():
    """Return three types in two distant batches, and a fourth type in one batch. `obsm["clean"]` has no shift."""
    adata = make_blobs((240, 200, 160, 80), distance=12)
    adata.obs["batch"] = np.where((np.arange(680) % 2 == 0) | (adata.obs["label"] == "3"), "b", "a")
    adata.obsm["clean"] = adata.obsm["X_pca"].copy()
    adata.obsm["X_pca"] += np.outer(adata.obs["batch"] == "b", np.full(20, 1.5))
    return adata


def draw_normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def make_two_blobs(n_cells, n_second, distance, n_dims=30, seed=0):
    """Return two unit Gaussians whose centers are `distance` apart along a random direction."""
    rng = np.random.default_rng(seed)
    labels = (np.arange(n_cells) < n_second).astype(int)
    direction = rng.normal(size=n_dims)
    shifts = np.outer(labels, distance * direction / np.linalg.norm(direction))
    return make_adata(rng.normal(size=(n_cells, n_dims)) + shifts, labels)


GAPLESS_KINDS = ("round", "elongated", "heavy tails", "radial tails", "skew", "line", "arc", "ring", "sheet")


def make_gapless(kind, n_cells, n_dims, seed=0):
    """Return one population whose density has no valley. `kind` is one of GAPLESS_KINDS."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_cells, n_dims))
    positions = rng.random((n_cells, 2))
    angles = positions[:, 0] * np.pi * (2 if kind == "ring" else 1)
    match kind:
        case "elongated":
            points /= np.arange(1, n_dims + 1)
        case "heavy tails":
            points = rng.standard_t(4, points.shape)
        case "radial tails":
            points /= np.sqrt(rng.chisquare(4, (n_cells, 1)) / 4)
        case "skew":
            points = np.exp(0.8 * points) / np.sqrt(np.arange(1, n_dims + 1))
        case "line":
            points[:, 0] += 40 * positions[:, 0]
        case "arc" | "ring":
            points[:, :2] += 12 * np.column_stack([np.cos(angles), np.sin(angles)])
        case "sheet":
            points[:, :2] += 30 * positions
    return make_adata(points)


def make_nested_blobs(seed=0):
    """Return three lineages of two types each. The first type has two overlapping states."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(6), [300, 240, 200, 160, 120, 80])
    points = rng.normal(size=(len(labels), 20)) + 25 * np.eye(20)[labels // 2] + 4 * np.eye(20)[3 + labels]
    points[:150, 9] += 3.2
    return make_adata(points, labels)


def _sample_curve(curve, n_cells, rng):
    """Sample points uniformly by arc length from `curve` (n_steps, n_dims)."""
    arc_lengths = np.r_[0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum()]
    positions = rng.uniform(0, arc_lengths[-1], n_cells)
    return np.column_stack([np.interp(positions, arc_lengths, column) for column in curve.T])


def _sample_arms(arms, densities, n_cells, rng):
    """Sample points from the curves in `arms`, with these relative `densities` per unit of length."""
    weights = densities * [np.linalg.norm(np.diff(arm, axis=0), axis=1).sum() for arm in arms]
    arm_sizes = rng.multinomial(n_cells, weights / weights.sum())
    return np.vstack([_sample_curve(arm, arm_size, rng) for arm, arm_size in zip(arms, arm_sizes, strict=True)])


def _make_spline(rng, n_dims, n_knots, start=None):
    knots = rng.normal(size=(n_knots, n_dims)) * rng.uniform(4, 15)
    return CubicSpline(np.linspace(0, 1, n_knots), knots if start is None else knots - knots[0] + start)(_STEPS)


_STEPS = np.linspace(0, 1, 500)
GAPLESS_FAMILIES = (
    "spline",
    "S",
    "hairpin",
    "spiral",
    "sheet",
    "fork",
    "unequal fork",
    "unimodal",
    "panel",
    "arcsinh",
)


def make_random_gapless(family, n_cells, n_dims, rng):
    """Return a random population without a gap: a uniform shape with unit noise, or counts. See GAPLESS_FAMILIES."""
    n_signal_dims = int(rng.integers(2, min(n_dims, 6) + 1))
    radius = rng.uniform(4, 12)
    match family:
        case "unimodal":
            return make_gapless(rng.choice(GAPLESS_KINDS[:5]), n_cells, n_dims, rng)
        case "panel":
            means = rng.gamma(rng.uniform(0.4, 2), size=n_dims) * rng.uniform(0.5, 5) + 0.01
            values = rng.poisson(np.outer(rng.lognormal(0, rng.uniform(0, 0.6), n_cells), means))
            return AnnData(values[values.any(axis=1)].astype(np.float32))
        case "arcsinh":
            values = np.maximum(rng.normal(rng.uniform(-1, 1, n_dims), size=(n_cells, n_dims)), 0)
            return make_adata(np.arcsinh(values * rng.uniform(1, 10)))
        case "spline":
            signal = _sample_curve(_make_spline(rng, n_signal_dims, rng.integers(3, 7)), n_cells, rng)
        case "S":
            angles = 3 * np.pi * (_STEPS - 0.5)
            signal = _sample_curve(radius * np.c_[np.sin(angles), np.sign(angles) * (np.cos(angles) - 1)], n_cells, rng)
        case "hairpin":
            angles = np.pi * _STEPS
            arm = radius * rng.uniform(2, 6)
            bend = radius * np.c_[np.sin(angles), np.cos(angles)]
            signal = _sample_curve(np.vstack([[-arm, radius], bend, [-arm, -radius]]), n_cells, rng)
        case "spiral":
            angles = np.pi * (1 + _STEPS * rng.uniform(2, 4))
            signal = _sample_curve(radius / 4 * (angles * [np.cos(angles), np.sin(angles)]).T, n_cells, rng)
        case "sheet":
            signal = np.c_[_sample_curve(_make_spline(rng, 2, 4), n_cells, rng), rng.uniform(0, 3 * radius, n_cells)]
        case "fork":
            arms = [_make_spline(rng, n_signal_dims, 3, start=0) for _ in range(rng.integers(3, 6))]
            signal = _sample_arms(arms, np.ones(len(arms)), n_cells, rng)
        case "unequal fork":
            # The cells of a trunk are divided among the branches, which are therefore sparser.
            arms = [_make_spline(rng, n_signal_dims, 3, start=0) for _ in range(rng.integers(3, 5))]
            signal = _sample_arms(arms, np.r_[1, rng.dirichlet(np.full(len(arms) - 1, 4))], n_cells, rng)
    points = rng.normal(size=(n_cells, n_dims))
    points[:, : signal.shape[1]] += signal
    return make_adata(points)


def make_study(fold_changes, seed=0, n_donors=8, donor_std=0.0, n_cells=400):
    """Return eight types in two lineages, with one sample for each donor and each key of `fold_changes`."""
    rng = np.random.default_rng(seed)
    rows = []
    for donor in range(n_donors):
        baseline = rng.lognormal(0, donor_std, 8) * [1, 1, 1, 1, 3, 3, 3, 3]
        for condition, fold_change in fold_changes.items():
            weights = baseline * fold_change * rng.lognormal(0, 0.2, 8)
            rows += [
                (cell_type, f"{donor}{condition}", condition, donor)
                for cell_type in rng.choice(8, n_cells, p=weights / weights.sum())
            ]
    obs = pd.DataFrame(rows, columns=["cell_type", "sample", "condition", "donor"])
    cell_types = obs.pop("cell_type").to_numpy()
    adata = make_adata(
        rng.normal(size=(len(obs), 10)) + 8 * np.eye(10)[cell_types] + 20 * np.eye(10)[8 + cell_types // 4], cell_types
    )
    adata.obs[list(obs)] = obs.set_axis(adata.obs_names)
    return adata


def make_section(seed, n_cells=2000, n_domains=4, n_dims=2):
    """Return counts of cells in wavy layers. Each layer has its own mixture of the same cell types."""
    rng = np.random.default_rng(seed)
    positions = rng.random((n_cells, n_dims))
    depths = positions[:, 0] + 0.04 * np.sin(6 * positions[:, 1])
    labels = np.clip(n_domains * depths, 0, n_domains - 1).astype(int)
    types = np.where(rng.random(n_cells) < 0.55, labels, rng.integers(n_domains + 2, size=n_cells))
    counts = rng.poisson(rng.lognormal(0.5, 0.8, (n_domains + 2, 60))[types])
    adata = ad.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obsm={"spatial": positions})
    adata.obs["label"] = pd.Categorical(labels.astype(str))
    return adata
