"""What each option of each tool does.

An option has a test named `test_<tool>_<option>`, or `test_shared_<option>` with the tool among its parameters.
"""

import inspect
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata.acc import A
from helpers import compute_ari, is_nested, is_same_partition
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from scipy.special import kl_div
from scipy.stats import median_abs_deviation
from simulate import make_batched_blobs, make_blobs, make_counts
from sklearn.metrics import adjusted_rand_score, silhouette_score

import mpssc
from mpssc import tl

pytestmark = pytest.mark.filterwarnings(
    "ignore:(The selected number|A solver stopped|At some ranks)", "ignore:::(umap|scanpy|numba|scipy)"
)

SIZES = (70, 50, 40)
FIRST_GENES = np.arange(120) < 60
MARKERS = {"a": ["g0", "g3", "g6"], "b": ["g1", "g4"], "c": ["g2", "g5", "g8"]}
BASE_OPTIONS = {
    tl.cluster: {"n_clusters": 3},
    tl.consensus: {"n_clusters": 3, "method": "kmeans", "n_resamples": 6, "n_null": 0},
    tl.nmf: {"n_clusters": 3, "n_runs": 3},
    tl.programs: {"n_programs": 4, "n_runs": 4},
    tl.stability: {"groupby": "leiden", "n_resamples": 3},
    tl.assess: {"groupby": "label"},
    tl.abundance: {"groupby": "label", "sample_key": "sample", "condition_key": "first_half"},
    tl.annotate: {"markers": MARKERS},
    tl.domains: {"n_domains": 5, "n_resamples": 3},
}
# These select the object or the output key, or must not change the result. Other modules test them.
COMMON_PARAMETERS = {"adata", "query", "key_added", "n_jobs", "copy", "rng"}
# On inputs of this size, these tools draw no random numbers.
DETERMINISTIC_TOOLS = (tl.assess, tl.predict)


def parametrize_tools(*tools):
    return pytest.mark.parametrize("tool", tools, ids=lambda tool: tool.__name__)


@pytest.fixture(scope="module")
def adata():
    """Return three clusters that overlap so much that any change of input or method changes the result."""
    rng = np.random.default_rng(0)
    adata = make_counts(SIZES, n_genes=120, background=3)
    adata.layers["other"] = make_counts(SIZES, n_genes=120, background=3, seed=1).X
    adata.raw = make_counts(SIZES, n_genes=120, background=3, seed=2)
    adata.obsm["X_pca"] = make_blobs(SIZES, 24, 4).obsm["X_pca"]
    adata.obsm["other"] = make_blobs(SIZES, 24, 4, seed=1).obsm["X_pca"]
    adata.obsm["spatial"] = adata.obsm["X_pca"][:, :2] + 9 * adata.obs["label"].cat.codes.to_numpy()[:, None]
    adata.obs["aliquot"] = rng.integers(16, size=160)
    adata.obs["sample"] = adata.obs["aliquot"] // 2
    adata.obs["first_half"] = adata.obs["sample"] < 4
    adata.obs["odd"] = adata.obs["sample"] % 2 == 1
    sc.pp.neighbors(adata, use=A.obsm["X_pca"], transformer="sklearn")
    sc.pp.neighbors(adata, 40, use=A.obsm["X_pca"], transformer="sklearn", out=A.obsp["wide"])
    sc.tl.leiden(adata, flavor="igraph", n_iterations=2)
    return adata


@pytest.fixture(scope="module")
def separated_adata():
    """Return three separated clusters of counts, with results under the keys "mpssc" and "second"."""
    adata = make_counts(SIZES, n_genes=120)
    adata.obsm["X_pca"] = make_blobs(SIZES).obsm["X_pca"]
    tl.cluster(adata, 3)
    tl.cluster(adata, 4, key_added="second")
    return adata


def run_tool(tool, adata, **options):
    return tool(adata, copy=True, **BASE_OPTIONS.get(tool, {}) | options)


run_cluster = partial(run_tool, tl.cluster)
run_consensus = partial(run_tool, tl.consensus)
run_nmf = partial(run_tool, tl.nmf)
run_programs = partial(run_tool, tl.programs)
run_stability = partial(run_tool, tl.stability)
run_abundance = partial(run_tool, tl.abundance)


def compute_outputs(tool, adata, **options):
    """Return, as text, the columns, embeddings and summary tables that `tool` adds."""
    result = run_tool(tool, adata, **options)
    tables = [result.obs.drop(columns=adata.obs.columns)]
    tables += [pd.DataFrame(result.obsm[key]) for key in result.obsm if key not in adata.obsm]
    tables += [entry["summary"] for key, entry in result.uns.items() if key not in adata.uns and "summary" in entry]
    return [table.to_csv(float_format="%.3f") for table in tables]


def replace_input(adata, values=None, points=None):
    """Return a copy whose only data are `values` in X and `points` in `obsm["X_pca"]`."""
    obsm = {} if points is None else {"X_pca": points}
    var = None if values is None else adata.var.iloc[: values.shape[1]]
    return sc.AnnData(values, adata.obs.copy(), var, obsm=obsm)


def get_kernel_table(adata):
    return adata.uns["mpssc"]["weights"]


def get_summary(adata, key):
    return mpssc.get.summary(adata, key=key)


def assert_decreasing(adata, option, values, compute_measure):
    measures = [compute_measure(run_cluster(adata, **{option: value})) for value in values]
    assert (np.diff(measures) < 0).all(), measures


def test_every_option_has_test():
    untested = []
    for tool in (getattr(tl, name) for name in tl.__all__):
        options = set(inspect.signature(tool).parameters) - COMMON_PARAMETERS
        if tool in DETERMINISTIC_TOOLS:
            options.remove("random_state")
        for option in options:
            shared_test = globals().get(f"test_shared_{option}")
            is_shared = shared_test and tool in shared_test.pytestmark[0].args[1]
            if not is_shared and f"test_{tool.__name__}_{option}" not in globals():
                untested.append((tool.__name__, option))
    assert untested == []


# Options of several tools


@parametrize_tools(tl.cluster, tl.consensus, tl.assess)
def test_shared_use_rep(adata, tool):
    expected = compute_outputs(tool, replace_input(adata, adata.X, adata.obsm["other"]))
    assert compute_outputs(tool, adata, use_rep="other") == expected != compute_outputs(tool, adata)


@parametrize_tools(tl.cluster, tl.consensus, tl.assess)
def test_shared_n_pcs(adata, tool):
    expected = compute_outputs(tool, replace_input(adata, adata.X, adata.obsm["X_pca"][:, :8]))
    assert compute_outputs(tool, adata, n_pcs=8) == expected != compute_outputs(tool, adata)


@parametrize_tools(tl.cluster, tl.consensus, tl.nmf, tl.programs)
def test_shared_layer(adata, tool):
    expected = compute_outputs(tool, replace_input(adata, adata.layers["other"]))
    assert compute_outputs(tool, adata, layer="other") == expected
    assert compute_outputs(tool, replace_input(adata, adata.X)) != expected


@parametrize_tools(tl.cluster, tl.consensus, tl.nmf)
def test_shared_mask_var(adata, tool):
    expected = compute_outputs(tool, replace_input(adata, adata.X[:, FIRST_GENES]))
    assert compute_outputs(tool, adata, mask_var=FIRST_GENES) == expected
    assert compute_outputs(tool, replace_input(adata, adata.X)) != expected


@parametrize_tools(tl.cluster, tl.consensus, tl.nmf)
def test_shared_n_clusters(adata, tool):
    for n_clusters in (2, 4):
        assert run_tool(tool, adata, n_clusters=n_clusters, key_added="out").obs["out"].nunique() == n_clusters


@parametrize_tools(tl.cluster, tl.consensus, tl.nmf)
def test_shared_restrict_to(adata, tool):
    is_included = adata.obs["label"] != "2"
    labels = run_tool(tool, adata, restrict_to=("label", ["0", "1"]), key_added="out").obs["out"]
    expected = run_tool(tool, adata[is_included].copy(), key_added="out").obs["out"]
    assert set(labels[~is_included]) == {"2"}
    assert is_same_partition(labels[is_included], expected)


@parametrize_tools(tl.cluster, tl.consensus, tl.nmf, tl.programs, tl.stability, tl.domains)
def test_shared_random_state(adata, tool):
    # With an anchor for every cell, `tl.cluster` draws no random numbers.
    compute = partial(compute_outputs, tool, adata, **({"n_anchors": 50} if tool is tl.cluster else {}))
    assert compute() == compute(random_state=0)
    assert compute(rng=1) == compute(random_state=1) != compute()


@parametrize_tools(tl.cluster, tl.consensus)
def test_shared_batch_key(tool):
    adata = make_batched_blobs()
    options = {"n_clusters": range(2, 9), "key_added": "out"}
    assert compute_ari(run_tool(tool, adata, batch_key="batch", **options), "out") > 0.97
    # Three types in two batches and one more in a single batch are seven clusters, unless they are corrected.
    type_and_batch = adata.obs["label"].astype(str) + adata.obs["batch"].astype(str)
    options = {"n_clusters": 7, "key_added": "out"} | ({"method": "mpssc"} if tool is tl.consensus else {})
    uncorrected, corrected = (
        run_tool(tool, adata, batch_key=batch_key, **options).obs["out"] for batch_key in (None, "batch")
    )
    assert adjusted_rand_score(type_and_batch, uncorrected) > 0.95
    assert adjusted_rand_score(type_and_batch, corrected) < 0.8


@parametrize_tools(tl.consensus, tl.nmf)
def test_shared_n_top_genes(adata, tool):
    values = np.random.default_rng(0).gamma(2, np.linspace(0.1, 1, 120), (160, 120)).astype(np.float32)
    logs = replace_input(adata, values)
    is_top = median_abs_deviation(values) >= np.sort(median_abs_deviation(values))[-30]
    assert compute_outputs(tool, logs, n_top_genes=30) == compute_outputs(tool, logs, mask_var=is_top)
    assert compute_outputs(tool, logs, n_top_genes=500) == compute_outputs(tool, logs, mask_var=np.ones(120, bool))
    assert compute_outputs(tool, logs, n_top_genes=30) != compute_outputs(tool, logs, n_top_genes=500)


@parametrize_tools(tl.cluster, tl.consensus, tl.nmf)
def test_shared_unit(adata, tool):
    result = run_tool(tool, adata, unit="tumors", key_added="out")
    assert mpssc.pl.tracking(result, key="out", show=False).get_xlabel() == "160 tumors"
    with pytest.raises(ValueError, match="`unit` must be a plural noun"):
        run_tool(tool, adata, unit=" ")


@parametrize_tools(tl.cluster, tl.consensus, tl.nmf)
def test_shared_store_graph(adata, tool):
    with_graph = run_tool(tool, adata, key_added="out")
    without_graph = run_tool(tool, adata, key_added="out", store_graph=False)
    assert set(with_graph.obsp) > set(without_graph.obsp) == set(adata.obsp)
    pd.testing.assert_frame_equal(without_graph.obs, with_graph.obs)


@parametrize_tools(tl.consensus, tl.nmf)
def test_shared_dense_limit(adata, tool):
    exact = run_tool(tool, adata, key_added="out").obsp["out_k3"]
    sampled = run_tool(tool, adata, key_added="out", dense_limit=50).obsp["out_k3"].tocoo()
    assert not sparse.issparse(exact)
    assert 0 < sampled.nnz < exact.size / 4
    np.testing.assert_allclose(sampled.data, exact[sampled.row, sampled.col], atol=1e-6)


@parametrize_tools(tl.select, tl.split, tl.merge, tl.undo)
def test_shared_key(separated_adata, tool):
    adata = tl.select(separated_adata, 5, key="second", copy=True)
    args = {tl.select: [2], tl.split: ["0"], tl.merge: [["0", "1"]], tl.undo: []}[tool]
    result = tool(adata, *args, key="second", copy=True)
    assert result.obs["second"].nunique() == {tl.select: 2, tl.split: 6, tl.merge: 4, tl.undo: 4}[tool]
    assert result.obs["mpssc"].equals(adata.obs["mpssc"])


@parametrize_tools(tl.stability, tl.assess, tl.abundance)
def test_shared_groupby(adata, tool):
    suffix = "assessment" if tool is tl.assess else tool.__name__
    for column in ("label", "leiden"):
        summary = get_summary(run_tool(tool, adata, groupby=column), f"{column}_{suffix}")
        assert summary["size"].to_dict() == adata.obs[column].value_counts().to_dict()


@parametrize_tools(tl.annotate, tl.assess, tl.predict, tl.programs)
def test_shared_gene_symbols(separated_adata, tool):
    by_id = separated_adata.copy()
    by_id.var["alias"] = by_id.var_names
    by_id.var_names = [f"ID{index}" for index in range(by_id.n_vars)]
    options = {"reference": separated_adata, "key_added": "out"} if tool is tl.predict else {}
    assert compute_outputs(tool, by_id, gene_symbols="alias", **options) == compute_outputs(
        tool, separated_adata, **options
    )
    if tool is tl.programs:
        genes = run_programs(by_id, gene_symbols="alias").uns["programs"]["programs"]["genes"]
        assert genes.str.fullmatch(r"g\d+, g\d+, g\d+").all()
    with pytest.raises(ValueError, match="var has no column 'absent'"):
        run_tool(tool, by_id, gene_symbols="absent", **options)


@parametrize_tools(tl.cluster, tl.consensus)
def test_shared_view_weights(adata, tool):
    options = {"use_rep": ["X_pca", "other"], "key_added": "out"}
    result = run_tool(tool, adata, view_weights={"X_pca": 3, "other": 1}, **options)
    assert result.uns["out"]["views"]["weight"].to_dict() == {"X_pca": 0.75, "other": 0.25}
    for name in options["use_rep"]:
        weights = {view: float(view == name) for view in options["use_rep"]}
        labels = run_tool(tool, adata, view_weights=weights, **options).obs["out"]
        expected = run_tool(tool, adata, use_rep=name, key_added="out").obs["out"]
        assert adjusted_rand_score(labels, expected) > (0.999 if tool is tl.cluster else 0.8)


# tl.cluster


def test_cluster_preset(adata):
    result = run_cluster(adata, preset="paper")
    assert get_kernel_table(result).groupby(["n_neighbors", "width"]).ngroups == 55
    assert result.uns["mpssc"]["convergence"].index.tolist() == ["scaling", "sparsity", "fusion"]
    assert run_cluster(adata).uns["mpssc"]["convergence"].index.tolist() == ["sparsity"]


def test_cluster_variant(adata):
    learned, uniform, single = (
        get_kernel_table(run_cluster(adata, variant=variant))["weight"] for variant in ("mpssc", "pssc", "ssc")
    )
    assert np.ptp(learned) > 1e-3
    np.testing.assert_allclose(uniform, np.full(len(learned), 1 / len(learned)))
    assert single.tolist() == [1]


def test_cluster_kernels(adata):
    anchor_kernel = mpssc.get.kernel(run_cluster(adata, kernels="anchor", n_anchors=50), 0)
    dense_kernel = mpssc.get.kernel(run_cluster(adata, kernels="dense"), 0)
    assert np.linalg.matrix_rank(anchor_kernel, 1e-5) <= 50
    assert np.linalg.matrix_rank(dense_kernel, 1e-5) == adata.n_obs


def test_cluster_n_anchors(adata):
    for n_anchors in (30, 50):
        kernel = mpssc.get.kernel(run_cluster(adata, n_anchors=n_anchors), 0)
        assert np.linalg.matrix_rank(kernel, 1e-5) == n_anchors


def test_cluster_basis_size(adata):
    ranks = [
        np.linalg.matrix_rank(run_cluster(adata, basis_size=size, ridge=50).obsp["mpssc_P"], 1e-5) for size in (12, 24)
    ]
    assert ranks == [12, 24]


def test_cluster_metric(adata):
    rescaled = adata.copy()
    rescaled.obsm["X_pca"] *= np.random.default_rng(0).uniform(0.5, 2, (adata.n_obs, 1))
    for metric in ("pearson", "euclidean"):
        first, second = (mpssc.get.kernel(run_cluster(cells, metric=metric)) for cells in (adata, rescaled))
        assert np.allclose(first, second, atol=1e-3) == (metric == "pearson")


def test_cluster_view_sizes(adata):
    assert set(get_kernel_table(run_cluster(adata, view_sizes=[5, 9]))["n_dims"]) == {5, 9, 24}


def test_cluster_n_neighbors(adata):
    assert set(get_kernel_table(run_cluster(adata, n_neighbors=[5, 30]))["n_neighbors"]) == {5, 30}
    assert_decreasing(adata, "n_neighbors", (5, 15, 45), lambda result: np.trace(result.obsp["mpssc_affinities"]))


def test_cluster_widths(adata):
    assert set(get_kernel_table(run_cluster(adata, widths=[0.5, 3]))["width"]) == {0.5, 3}
    assert_decreasing(adata, "widths", (0.3, 1, 3), lambda result: np.trace(result.obsp["mpssc_affinities"]))


def test_cluster_normalization(adata):
    doubly_stochastic = mpssc.get.kernel(run_cluster(adata, kernels="dense"), 0)
    symmetric = mpssc.get.kernel(run_cluster(adata, kernels="dense", normalization="symmetric"), 0)
    np.testing.assert_allclose(doubly_stochastic.sum(axis=0), 1, atol=1e-4)
    assert np.ptp(symmetric.sum(axis=0)) > 0.05
    assert np.linalg.eigvalsh(symmetric).max() == pytest.approx(1, abs=1e-4)


def test_cluster_ridge(adata):
    assert_decreasing(adata, "ridge", (0.05, 0.5, 5), lambda result: np.square(result.obsp["mpssc_P"]).sum())


def test_cluster_sparsity(adata):
    def sum_off_diagonal(result):
        return np.abs(np.triu(result.obsp["mpssc_P"], 1)).sum()

    assert_decreasing(adata, "sparsity", (0, 1e-3, 1e-2), sum_off_diagonal)


def test_cluster_entropy(adata):
    assert_decreasing(adata, "entropy", (0.05, 0.5, 5), lambda result: get_kernel_table(result)["weight"].max())


def test_cluster_fusion(adata):
    def sum_row_distances(result):
        embedding = result.obsm["X_mpssc"]
        return np.log(pdist(embedding @ embedding.T)).sum()

    assert_decreasing(adata, "fusion", (0, 1e-4, 1e-3), sum_row_distances)


def test_cluster_rounding(adata):
    result = run_cluster(adata, rounding="kmeans")
    directions = result.obsm["X_mpssc"] / np.linalg.norm(result.obsm["X_mpssc"], axis=1, keepdims=True)
    labels = result.obs["mpssc"].cat.codes.to_numpy()
    centers = pd.DataFrame(directions).groupby(labels).mean()
    np.testing.assert_array_equal(cdist(directions, centers).argmin(axis=1), labels)
    assert not is_same_partition(labels, run_cluster(adata).obs["mpssc"])


def test_cluster_selection(adata):
    result = run_cluster(adata, n_clusters=range(2, 7), selection="eigengap")
    assert result.obs["mpssc"].nunique() == get_summary(result, "mpssc")["eigengap"].idxmax()


def test_cluster_tol(adata):
    def count_iterations(result):
        return result.uns["mpssc"]["convergence"]["n_iter"].sum()

    assert_decreasing(adata, "tol", (1e-4, 1e-2, 0.3), count_iterations)


def test_cluster_max_iter(adata):
    for max_iter in (2, 4):
        convergence = run_cluster(adata, max_iter=max_iter, tol=1e-7).uns["mpssc"]["convergence"]
        assert convergence["n_iter"].tolist() == [max_iter]


def test_cluster_store_kernels(adata):
    result = run_cluster(adata, store_kernels=True)
    added_keys = set(result.obsp) - set(run_cluster(adata).obsp)
    assert added_keys == {f"mpssc_kernel_{index}" for index in range(len(get_kernel_table(result)))}


# tl.consensus


def assert_runs_match_scipy(result, points, linkage, metric):
    for run in result.obsm["consensus_runs_k3"].T:
        tree = hierarchy.linkage(points[run >= 0], linkage, metric)
        assert is_same_partition(run[run >= 0], hierarchy.fcluster(tree, 3, "maxclust"))


def compute_mean_inertia(result):
    """Return the within-cluster sum of squares in `obsm["X_pca"]`, averaged over the runs."""
    inertias = []
    for run in result.obsm["consensus_runs_k3"].T:
        points = pd.DataFrame(result.obsm["X_pca"][run >= 0])
        inertias.append(np.square(points - points.groupby(run[run >= 0]).transform("mean")).sum(axis=None))
    return np.mean(inertias)


def test_consensus_method(adata):
    assert_runs_match_scipy(run_consensus(adata, method="hierarchical"), adata.obsm["X_pca"], "average", "euclidean")
    assert compute_mean_inertia(run_consensus(adata)) < compute_mean_inertia(run_consensus(adata, method="pam"))


def test_consensus_method_kwargs(adata):
    single_start, many_starts = (run_consensus(adata, method_kwargs={"n_init": n_init}) for n_init in (1, 30))
    assert compute_mean_inertia(many_starts) < compute_mean_inertia(single_start)


def test_consensus_linkage(adata):
    result = run_consensus(adata, method="hierarchical", linkage="ward")
    assert_runs_match_scipy(result, adata.obsm["X_pca"], "ward", "euclidean")


def test_consensus_metric(adata):
    result = run_consensus(adata, method="hierarchical", metric="cosine", use_rep="X_pca")
    assert_runs_match_scipy(result, adata.obsm["X_pca"], "average", "cosine")


def test_consensus_n_resamples(adata):
    assert run_consensus(adata, n_resamples=7).obsm["consensus_runs_k3"].shape == (160, 7)


def test_consensus_cell_fraction(adata):
    runs = run_consensus(adata, cell_fraction=0.6).obsm["consensus_runs_k3"]
    assert set((runs >= 0).sum(axis=0)) == {96}


def test_consensus_cell_weights(adata):
    is_heavy = np.arange(160) % 2 == 0
    runs = run_consensus(adata, cell_weights=1 + 9 * is_heavy, cell_fraction=0.5).obsm["consensus_runs_k3"]
    assert np.mean(runs[is_heavy] >= 0) > 3 * np.mean(runs[~is_heavy] >= 0)


def test_consensus_feature_fraction(adata):
    # With every cell in every run of a deterministic method, runs differ only by their features.
    options = {"method": "hierarchical", "linkage": "ward", "cell_fraction": 1, "use_rep": "X"}
    for feature_fraction, n_distinct_runs in ((1, 1), (0.5, 6)):
        runs = run_consensus(adata, feature_fraction=feature_fraction, **options).obsm["consensus_runs_k3"]
        assert np.unique(runs, axis=1).shape[1] == n_distinct_runs


def test_consensus_feature_weights(adata):
    options = {"method": "hierarchical", "linkage": "ward", "use_rep": "X", "metric": "euclidean"}
    result = run_consensus(adata, feature_weights=FIRST_GENES, feature_fraction=0.5, **options)
    assert_runs_match_scipy(result, adata.X[:, FIRST_GENES], "ward", "euclidean")


def test_consensus_n_null(separated_adata):
    assert "pac_p_value" not in get_summary(run_consensus(separated_adata), "consensus").dropna(axis=1)
    row = get_summary(run_consensus(separated_adata, n_null=4, method_kwargs={"n_init": 9}), "consensus").loc[3]
    assert row["pac_sample"] == 0 < row["pac_null"]
    assert row["log_pac_ratio"] > 2


# tl.nmf


def compute_reconstruction(result):
    return result.obsm["nmf_H_k3"] @ result.varm["nmf_W_k3"].T


def get_nmf_statistic(result, name):
    return get_summary(result, "nmf").loc[3, name]


def test_nmf_n_runs(adata):
    assert run_nmf(adata, n_runs=4).obsm["nmf_runs_k3"].shape == (160, 4)


def test_nmf_loss(adata):
    by_kl, by_frobenius = (compute_reconstruction(run_nmf(adata, loss=loss)) for loss in ("kl", "frobenius"))
    assert kl_div(adata.X, by_kl).sum() < kl_div(adata.X, by_frobenius).sum()
    assert np.square(adata.X - by_frobenius).sum() < np.square(adata.X - by_kl).sum()


def test_nmf_solver(adata):
    # Brunet's rule stops only after 40 checks without change, at intervals of 10 iterations.
    accelerated_run = run_nmf(adata)
    brunet_run = run_nmf(adata, solver="brunet")
    assert get_nmf_statistic(accelerated_run, "n_iter") < 400 < get_nmf_statistic(brunet_run, "n_iter")


def test_nmf_scaling(adata):
    scaled, unscaled = (run_nmf(adata, solver="brunet", scaling=scaling) for scaling in ("sum", "raw"))
    np.testing.assert_allclose(scaled.varm["nmf_W_k3"].sum(axis=0), 1, rtol=1e-5)
    assert np.abs(unscaled.varm["nmf_W_k3"].sum(axis=0) - 1).min() > 0.1


def test_nmf_core_threshold(adata):
    obs = run_nmf(adata, core_threshold=0.6).obs
    np.testing.assert_array_equal(obs["nmf_core"], obs["nmf_membership"] > 0.6)
    assert obs["nmf_membership"].between(0.5, 0.6).any()


def test_nmf_max_iter(adata):
    result = run_nmf(adata, max_iter=10)
    assert get_nmf_statistic(result, "n_iter") == 10
    assert get_nmf_statistic(result, "converged") == 0


def test_nmf_tol(adata):
    loose, tight = (run_nmf(adata, tol=tol) for tol in (1e-2, 1e-5))
    assert get_nmf_statistic(loose, "n_iter") < get_nmf_statistic(tight, "n_iter")
    assert get_nmf_statistic(loose, "objective") > get_nmf_statistic(tight, "objective")


def test_nmf_unlog(adata):
    intensities = adata.X + 1.5
    expected = run_nmf(replace_input(adata, np.sqrt(intensities) - 1))
    base_2 = replace_input(adata, np.log2(intensities))
    recorded_base_10 = replace_input(adata, np.log10(intensities))
    recorded_base_10.uns["log1p"] = {"base": 10}
    for logs in (base_2, recorded_base_10):
        objective = get_summary(run_nmf(logs, unlog=True), "nmf")["objective"]
        np.testing.assert_allclose(objective, get_summary(expected, "nmf")["objective"], rtol=1e-3)
    with pytest.raises(ValueError, match="`unlog=True` requires logarithms"):
        run_nmf(adata, unlog=True)


def test_nmf_use_raw(adata):
    expected = compute_outputs(tl.nmf, replace_input(adata, adata.raw.X))
    assert compute_outputs(tl.nmf, adata, use_raw=True) == expected != compute_outputs(tl.nmf, adata)


# tl.programs


def test_programs_n_programs(adata):
    assert run_programs(adata, n_programs=3).obsm["programs_usage"].shape == (160, 3)


def test_programs_n_runs(adata, monkeypatch):
    run_counts = []
    map_jobs = mpssc._nmf.programs.map_jobs

    def record_run_count(function, job_arguments, *args):
        run_counts.append(len(job_arguments))
        return map_jobs(function, job_arguments, *args)

    monkeypatch.setattr("mpssc._nmf.programs.map_jobs", record_run_count)
    run_programs(adata, n_runs=7)
    assert run_counts == [7]


def test_programs_n_genes(adata):
    assert np.count_nonzero(run_programs(adata, n_genes=50).varm["programs_gene_scales"]) == 50


def test_programs_mask_var(adata):
    scales = run_programs(adata, mask_var=FIRST_GENES).varm["programs_gene_scales"]
    np.testing.assert_array_equal(np.ravel(scales) > 0, FIRST_GENES)


# tl.stability and tl.assess


def test_stability_key(separated_adata):
    # A consensus of noise does not reproduce the labels, although their source data does.
    adata = separated_adata.copy()
    adata.obsm["noise"] = np.random.default_rng(0).normal(size=(160, 10))
    tl.consensus(adata, 3, method="kmeans", use_rep="noise", n_resamples=6, n_null=0)
    by_consensus = get_summary(run_stability(adata, groupby="label", key="consensus"), "label_stability")
    by_rerun = get_summary(run_stability(adata, groupby="label"), "label_stability")
    assert by_consensus["stability"].max() < 0.5 < 0.95 < by_rerun["stability"].min()


def test_stability_use_rep(adata):
    expected = compute_outputs(tl.stability, replace_input(adata, points=adata.obsm["other"]), groupby="label")
    assert compute_outputs(tl.stability, adata, groupby="label", use_rep="other") == expected
    assert compute_outputs(tl.stability, adata, groupby="label") != expected


def test_stability_n_resamples(adata):
    # A cell that is in no resample has no score.
    for n_resamples in (2, 4):
        scores = run_stability(adata, n_resamples=n_resamples, cell_fraction=0.5).obs["leiden_stability"]
        assert scores.isna().mean() == pytest.approx(0.5**n_resamples, abs=0.06)


def test_stability_cell_fraction(adata):
    for cell_fraction in (0.5, 0.9):
        scores = run_stability(adata, n_resamples=2, cell_fraction=cell_fraction).obs["leiden_stability"]
        assert scores.isna().mean() == pytest.approx((1 - cell_fraction) ** 2, abs=0.06)


def test_stability_neighbors_key(adata):
    wide_default = adata.copy()
    del wide_default.uns["wide"]
    sc.pp.neighbors(wide_default, 40, use=A.obsm["X_pca"], transformer="sklearn")
    expected = compute_outputs(tl.stability, wide_default)
    assert compute_outputs(tl.stability, adata, neighbors_key="wide") == expected
    assert compute_outputs(tl.stability, adata) != expected


def test_assess_batch_key():
    summary = get_summary(run_tool(tl.assess, make_batched_blobs(), batch_key="batch"), "label_assessment")
    assert summary["n_batches"].tolist() == [2, 2, 2, 1]


# tl.predict


def predict_labels(query, reference, **options):
    return tl.predict(query, reference, key_added="out", copy=True, **options).obs["out"].astype(str)


def test_predict_reference(separated_adata):
    reference = separated_adata.copy()
    reference.obs["mpssc"] = reference.obs["mpssc"].cat.rename_categories(["T", "B", "NK"])
    assert np.mean(predict_labels(separated_adata, reference) == reference.obs["mpssc"]) > 0.95


def test_predict_key(separated_adata):
    labels = predict_labels(separated_adata, separated_adata, key="second", use_rep="X_pca")
    assert np.mean(labels == separated_adata.obs["second"]) > 0.9
    assert set(labels) >= {"0", "1", "2", "3"}


def test_predict_use_rep(separated_adata):
    query = separated_adata.copy()
    query.obsm["X_pca"] = query.obsm["X_pca"][::-1]
    labels = separated_adata.obs["mpssc"].to_numpy()
    assert np.mean(predict_labels(query, separated_adata, use_rep="X_pca") == labels[::-1]) > 0.95
    assert np.mean(predict_labels(query, separated_adata) == labels) > 0.95


def test_predict_layer(separated_adata):
    reference = separated_adata.copy()
    reference.layers["other"] = reference.X
    query = reference.copy()
    query.layers["other"] = query.X[::-1]
    assert np.mean(predict_labels(query, reference, layer="other") == reference.obs["mpssc"].to_numpy()[::-1]) > 0.95


def test_predict_batch_key(separated_adata):
    query = separated_adata.copy()
    query.obs["is_shifted"] = np.arange(160) % 4 == 0
    query.obsm["X_pca"][query.obs["is_shifted"]] += 2
    for batch_key, is_aligned in (("is_shifted", True), (None, False)):
        labels = predict_labels(query, separated_adata, use_rep="X_pca", batch_key=batch_key)
        assert (np.mean(labels == query.obs["mpssc"]) > 0.9) == is_aligned


# tl.select, tl.split and tl.merge


def test_select_n_clusters(separated_adata):
    coarser, finer = (tl.select(separated_adata, n_clusters, copy=True).obs["mpssc"] for n_clusters in (2, 4))
    assert (coarser.nunique(), finer.nunique()) == (2, 4)
    assert is_nested(finer, coarser)


def test_split_cluster(separated_adata):
    assert set(tl.split(separated_adata, "1", copy=True).obs["mpssc"]) == {"0", "1,0", "1,1", "2"}


def test_split_n_parts(separated_adata):
    assert set(tl.split(separated_adata, "0", n_parts=3, copy=True).obs["mpssc"]) == {"0,0", "0,1", "0,2", "1", "2"}


def test_merge_clusters(separated_adata):
    labels = tl.merge(separated_adata, ["0", "2"], copy=True).obs["mpssc"]
    assert labels.value_counts().to_dict() == {"0+2": 110, "1": 50}


def test_merge_name(separated_adata):
    labels = tl.merge(separated_adata, ["0", "2"], name="both", copy=True).obs["mpssc"]
    assert labels.value_counts().to_dict() == {"both": 110, "1": 50}


# tl.annotate


def count_cell_types(adata, **options):
    return run_tool(tl.annotate, adata, **options).obs["cell_type"].value_counts().to_dict()


def test_annotate_markers(separated_adata):
    assert count_cell_types(separated_adata) == {"a": 70, "b": 50, "c": 40}
    assert count_cell_types(separated_adata, markers={"c": MARKERS["c"]}) == {"c": 40}


def test_annotate_key(separated_adata):
    adata = tl.cluster(separated_adata, 2, restrict_to=("label", ["1", "2"]), key_added="subset", copy=True)
    assert count_cell_types(adata, key="subset") == {"b": 50, "c": 40}


def test_annotate_layer(separated_adata):
    adata = separated_adata.copy()
    adata.layers["shifted"] = np.roll(adata.X, 1, axis=1)
    assert count_cell_types(adata, layer="shifted") == {"b": 70, "c": 50, "a": 40}


# tl.abundance


def compute_mean_proportions(adata, sample_key, is_in_condition):
    obs = adata.obs[is_in_condition]
    return pd.crosstab(obs[sample_key], obs["label"], normalize="index").mean()


def test_abundance_sample_key(adata):
    for sample_key in ("sample", "aliquot"):
        summary = get_summary(run_abundance(adata, sample_key=sample_key), "label_abundance")
        expected = compute_mean_proportions(adata, sample_key, adata.obs["first_half"])
        np.testing.assert_allclose(summary["mean_share_True"], expected)


def test_abundance_condition_key(adata):
    summary = get_summary(run_abundance(adata, condition_key="odd"), "label_abundance")
    np.testing.assert_allclose(summary["mean_share_True"], compute_mean_proportions(adata, "sample", adata.obs["odd"]))


def test_abundance_reference(adata):
    forward = get_summary(run_abundance(adata), "label_abundance")
    backward = get_summary(run_abundance(adata, reference=True), "label_abundance")
    np.testing.assert_allclose(backward["log2_fold_change"], -forward["log2_fold_change"])
    np.testing.assert_allclose(backward["p_value"], forward["p_value"])
    assert forward["log2_fold_change"].abs().min() > 0


def test_abundance_covariates(adata):
    # Odd samples lose most cells of one cluster, which the covariate explains.
    subset = adata[~(adata.obs["odd"] & (adata.obs["label"] == "0") & (np.arange(160) % 8 > 0))].copy()
    unadjusted, adjusted = (
        get_summary(run_abundance(subset, covariates=covariates), "label_abundance") for covariates in ((), "odd")
    )
    assert (adjusted["ci_high"] - adjusted["ci_low"])["0"] < 0.7 * (unadjusted["ci_high"] - unadjusted["ci_low"])["0"]


def test_abundance_subject_key(adata):
    by_subject = get_summary(run_abundance(adata, sample_key="aliquot", subject_key="sample"), "label_abundance")
    np.testing.assert_allclose(by_subject["p_value"], get_summary(run_abundance(adata), "label_abundance")["p_value"])


# tl.tsne


def test_tsne_key(separated_adata):
    adata = separated_adata.copy()
    adata.obsm["reversed"] = adata.obsm["X_pca"][::-1]
    tl.cluster(adata, 3, use_rep="reversed", key_added="second")
    tl.tsne(adata, key="second")
    assert silhouette_score(adata.obsm["X_second_tsne"], adata.obs["label"][::-1]) > 0.6
    assert "X_mpssc_tsne" not in adata.obsm


def test_tsne_random_state(separated_adata):
    def compute_layout(**options):
        return tl.tsne(separated_adata, copy=True, **options).obsm["X_mpssc_tsne"]

    np.testing.assert_array_equal(compute_layout(rng=1), compute_layout(random_state=1))
    assert not np.array_equal(compute_layout(random_state=1), compute_layout())


def test_domains_n_domains(adata):
    assert run_tool(tl.domains, adata, n_domains=4).obs["domains"].nunique() == 4
    assert run_tool(tl.domains, adata, n_domains=[2, 3, 5]).uns["domains"]["stored_n_clusters"] == [2, 3, 5]


def test_domains_spatial_key(adata):
    moved = adata.copy()
    moved.obsm["xy"] = moved.obsm.pop("spatial")
    assert compute_outputs(tl.domains, moved, spatial_key="xy") == compute_outputs(tl.domains, adata)


def test_domains_library_key(adata):
    moved = adata.copy()
    moved.obsm["spatial"] += 100 * moved.obs["odd"].to_numpy()[:, None]
    expected = compute_outputs(tl.domains, adata, library_key="odd")
    assert compute_outputs(tl.domains, moved, library_key="odd") == expected != compute_outputs(tl.domains, adata)


def test_domains_use_rep(adata):
    embedded = replace_input(adata, points=adata.obsm["other"])
    embedded.obsm["spatial"] = adata.obsm["spatial"]
    expected = compute_outputs(tl.domains, embedded)
    assert compute_outputs(tl.domains, adata, use_rep="other") == expected != compute_outputs(tl.domains, adata)


def test_domains_n_resamples(adata):
    assert run_tool(tl.domains, adata, n_resamples=5).obsm["domains_runs_k5"].shape == (adata.n_obs, 5)
