"""Read results: tables, and exact blocks of the pairwise matrices at any number of cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from ._arguments import adapt_arguments
from ._docs import fill_parameter_docs
from ._evaluation.markers import ClusterGeneStatistics, tabulate_markers
from ._nmf.measures import rank_genes_by_score, rank_genes_by_specificity
from ._numerics.co_clustering import compute_consensus_matrix
from ._numerics.parallel import use_thread_pool
from ._readers.columns import read_groups
from ._readers.expression import read_expression
from ._readers.selection import CellSelection
from ._storage.cluster import StoredClustering
from ._storage.consensus_storage import StoredConsensus
from ._storage.label_results import StoredLabelResult
from ._storage.lookup import LABEL_RESULTS, RUN_RESULTS, get_default_factor_key, get_default_summary_key, open_result
from ._storage.nmf import StoredNmf
from ._storage.programs import StoredPrograms
from ._storage.view_tables import tabulate_view_weights
from ._validation import check_integer, to_tuple

__all__ = [
    "cluster_consensus",
    "consensus_matrix",
    "item_consensus",
    "kernel",
    "markers",
    "summary",
    "target_matrix",
    "top_genes",
    "tree",
    "view_weights",
]


@adapt_arguments
@fill_parameter_docs
def tree(adata: AnnData, *, key: str = "mpssc") -> pd.DataFrame:
    """Return the splits of the tree, from the root down, indexed by the number of clusters that each leads to.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.

    Returns
    -------
    A row for each split:

    `level`
        The first level that makes the split: `"coarse"`, `"default"`, `"fine"`, or `"below"` them all.
    `first`, `second`, `first_size`, `second_size`
        The clusters of `obs[key]` on each side, under their current names, and the sides' numbers of cells.
    `gap`, `strength`
        The distance between the sides in standard deviations, and the score that decides which splits are kept.
    `valley`, `p_value`
        The density between the sides over that of the lower peak, and the test of it, adjusted for all the splits.
    `verdict`, `why_undecided`
        `"distinct"` if a valley separates the sides, `"continuous"` if none does, or `"undecided"` with its cause.
    `batch_separation`, `by_batch`
        With `batch_key`: how far the sides differ in their batches, from 0 to 1, and whether they mostly do.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> distinct = mpssc.get.tree(adata).query("verdict == 'distinct'")

    """
    return open_result(adata, key, StoredClustering).tabulate_splits()


@adapt_arguments
@fill_parameter_docs
def markers(
    adata: AnnData,
    groupby: str = "mpssc",
    *,
    against: str | Sequence[str] | None = None,
    n_genes: int | None = 20,
    layer: str | None = None,
    use_raw: bool | None = None,
    gene_symbols: str | None = None,
) -> pd.DataFrame:
    """Return the genes that best distinguish each cluster from its nearest clusters, by effect size.

    Counts are log-normalized first. A gene is listed only if its fraction of the counts is significantly
    higher than in one of those clusters, after correction for the number of genes. A cluster that no gene distinguishes
    from a neighbor has none.
    There are no p-values, since the same genes made the clusters.

    Parameters
    ----------
    adata
        The cells, with counts or their logarithms.
    groupby
        The column of `obs` that holds the labels.
    against
        The clusters to compare with; None is each cluster's three nearest in mean expression.
    n_genes
        The maximum number of genes per cluster. None returns all markers or, with `against`, every gene.
    layer, use_raw
        What to read instead of `X`. By default `raw` is read if it has more genes, or if `X` was scaled.

    Returns
    -------
    A row for each `cluster` and `gene`, best first:

    `effect`
        The difference in mean logarithm over the standard deviation (Cohen's d), averaged over the clusters in
        `against`. Unless you name those, half of it is against the cluster that has most of the gene.
    `difference`, `share`, `share_against`
        That difference itself, and the fraction of cells that express the gene, inside and outside.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> markers = mpssc.get.markers(adata, "bulk_labels", n_genes=3)
    >>> "CD79A" in markers.query("cluster == 'CD19+ B'")["gene"].tolist()
    True

    """
    codes, cluster_names = read_groups(adata, groupby)
    comparison_clusters = None
    if against is not None:
        comparison_names = [str(name) for name in to_tuple("against", against)]
        if unknown := [name for name in comparison_names if name not in cluster_names]:
            raise ValueError(f"`against`: obs[{groupby!r}] has no cluster {unknown}. It has {cluster_names}.")
        comparison_clusters = [cluster_names.index(name) for name in comparison_names]
    if len(cluster_names) < 2:
        raise ValueError(f"`groupby`: obs[{groupby!r}] has one cluster; markers require at least 2.")
    if n_genes is not None:
        check_integer("n_genes", n_genes, 1)
    labeled_rows = np.flatnonzero(codes >= 0)
    with use_thread_pool():
        cells = CellSelection.from_rows(adata, labeled_rows)
        expression = read_expression(adata, cells, layer, use_raw=use_raw, gene_symbols=gene_symbols)
        statistics = ClusterGeneStatistics.from_expression(expression.sum_duplicate_genes(), codes[labeled_rows])
    return tabulate_markers(statistics, expression.symbols, cluster_names, comparison_clusters, n_genes)


@adapt_arguments
@fill_parameter_docs
def target_matrix(adata: AnnData, cells: Any = None, *, key: str = "mpssc") -> np.ndarray:
    """Return a block of P̂, the solution of step 2.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.get.target_matrix(adata, slice(50)).shape
    (50, 50)

    """
    result = open_result(adata, key, StoredClustering)
    factor = result.read_factor(result.resolve_cells(cells))
    return factor @ factor.T


@adapt_arguments
@fill_parameter_docs
def kernel(adata: AnnData, index: int | None = None, cells: Any = None, *, key: str = "mpssc") -> np.ndarray:
    """Return a block of one kernel, or of their weighted sum.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.
    index
        A row of `uns[key]["weights"]`, or None for the weighted sum.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.get.kernel(adata, cells=slice(50)).shape
    (50, 50)

    """
    result = open_result(adata, key, StoredClustering)
    if index is not None:
        check_integer("index", index, 0, len(result.record.weights) - 1, "a row of the `weights` table")
    return result.read_kernels().compute_block(result.resolve_cells(cells), result.read_weights(index))


@adapt_arguments
@fill_parameter_docs
def consensus_matrix(
    adata: AnnData, n_clusters: int | None = None, cells: Any = None, *, key: str = "consensus", missing: float = 0.0
) -> np.ndarray:
    """Return a block of the consensus matrix.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus` or `tl.nmf`.
    missing
        The value for a pair that was never drawn together. ConsensusClusterPlus has 0; NaN marks those pairs.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.get.consensus_matrix(adata, 4).shape
    (700, 700)

    """
    result = open_result(adata, key, *RUN_RESULTS)
    runs = result.read_runs(result.resolve_n_clusters(n_clusters))[result.resolve_cells(cells)]
    with use_thread_pool():
        return np.nan_to_num(compute_consensus_matrix(runs), copy=False, nan=missing)


@adapt_arguments
@fill_parameter_docs
def summary(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return the statistics of each K, or for a key such as `"leiden_stability"` those of each cluster.

    Clusters have their current names. If their cells or their input have changed, the error says what to rerun.

    Parameters
    ----------
    adata
        The cells, with a result of any tool that compares Ks, or that describes clusters.
    key
        The name of the result; by default the only one, or else `"consensus"`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> ambiguity = mpssc.get.summary(adata)["pac"]

    """
    key = get_default_summary_key(adata) if key is None else key
    result = open_result(adata, key, StoredClustering, StoredPrograms, *RUN_RESULTS, *LABEL_RESULTS)
    return (result.get_current() if isinstance(result, StoredLabelResult) else result).get_summary()


@adapt_arguments
@fill_parameter_docs
def item_consensus(adata: AnnData, n_clusters: int | None = None, *, key: str = "consensus") -> pd.DataFrame:
    """Return each cell's mean consensus with the other members of each cluster, as cells × clusters.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus` or `tl.nmf`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> mpssc.get.item_consensus(adata, 4).shape
    (700, 4)

    """
    result = open_result(adata, key, *RUN_RESULTS)
    with use_thread_pool():
        return result.tabulate_item_consensus(result.resolve_n_clusters(n_clusters))


@adapt_arguments
@fill_parameter_docs
def cluster_consensus(adata: AnnData, n_clusters: int | None = None, *, key: str = "consensus") -> pd.DataFrame:
    """Return the `size` and the mean `consensus` within each `cluster`, by `n_clusters`.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.consensus` or `tl.nmf`.
    n_clusters
        A stored K; None is all of them.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.consensus(adata, range(2, 13), n_resamples=10, n_null=0)
    >>> len(mpssc.get.cluster_consensus(adata, 4))
    4

    """
    result = open_result(adata, key, *RUN_RESULTS)
    with use_thread_pool():
        tables = [result.tabulate_cluster_consensus(k) for k in result.resolve_n_clusters_list(n_clusters)]
    return pd.concat(tables, ignore_index=True)


@adapt_arguments
@fill_parameter_docs
def top_genes(
    adata: AnnData,
    n_clusters: int | None = None,
    *,
    n_genes: int = 10,
    gene_symbols: str | None = None,
    key: str | None = None,
) -> pd.DataFrame:
    """Return the genes that mark each `factor`, with their `score` and `loading`.

    For programs, the score is the upregulation in standard deviations. For `tl.nmf` it is the specificity of Kim
    and Park (2007), and a gene counts for the factor of its largest loading, if that is above the factor's average.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.nmf` or `tl.programs`.
    n_clusters
        For `tl.nmf`, a stored rank; None is the selected one.
    n_genes
        The maximum number of genes per factor.
    key
        The name of the result; by default `"nmf"`, or without that `"programs"`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.nmf(adata, 4, use_raw=True, n_runs=4)
    >>> len(mpssc.get.top_genes(adata, n_genes=5))
    20

    """
    result = open_result(adata, key or get_default_factor_key(adata), StoredNmf, StoredPrograms)
    check_integer("n_genes", n_genes, 1)
    if isinstance(result, StoredNmf):
        loadings = result.read_loadings(result.resolve_n_clusters(n_clusters), gene_symbols)
        return rank_genes_by_specificity(loadings, n_genes)
    assert isinstance(result, StoredPrograms)
    if n_clusters not in (None, result.record.n_programs):
        raise ValueError(
            f"`n_clusters={n_clusters!r}`, but {result.key!r} has {result.record.n_programs} programs. For another "
            "number, call mpssc.tl.select."
        )
    return rank_genes_by_score(result.read_scores(gene_symbols), result.read_spectra(gene_symbols), n_genes)


@adapt_arguments
@fill_parameter_docs
def view_weights(adata: AnnData, groupby: str | None = None, *, key: str = "mpssc") -> pd.DataFrame:
    """Return how much each view separates each cluster from its nearest one, as clusters × views.

    A row has each view's fraction of the squared distance between the two means, in the space that was clustered,
    without the part that chance gives. It sums to 1. The overall weights are in `uns[key]["views"]`.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster` or `tl.consensus`, and its input.
    groupby
        The column of `obs` that holds the labels; None is the result's labels.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obsm["first"] = adata.obsm["X_pca"][:, ::2]
    >>> adata.obsm["second"] = adata.obsm["X_pca"][:, 1::2]
    >>> mpssc.tl.cluster(adata, use_rep=["first", "second"])
    >>> weights = mpssc.get.view_weights(adata, "bulk_labels")

    """
    return tabulate_view_weights(open_result(adata, key, StoredClustering, StoredConsensus), groupby)
