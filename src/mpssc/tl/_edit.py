"""Change the selected labels without a refit."""

from collections.abc import Sequence

from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._storage.cluster import StoredClustering
from .._storage.edits import merge_clusters, select_partition, split_cluster, undo_edit
from .._storage.lookup import PARTITION_RESULTS, open_result
from .._storage.programs import StoredPrograms
from .._storage.result import StoredPartitions
from .._validation import check_integer, to_tuple
from ._programs import refit_programs


@adapt_arguments
@fill_parameter_docs
def select(adata: AnnData, n_clusters: int, *, key: str = "mpssc", copy: bool = False) -> AnnData | None:
    """Choose another number of clusters, without a refit.

    The labels are always the tree's cut, or those stored for that K, under the names that you have given: a cluster
    that you have named keeps its name and color, the parts of `"B"` become `"B,0"` and `"B,1"`, and a union becomes
    `"B+T"`. :func:`~mpssc.tl.undo` restores the labels that it replaced, with any cells that you had moved.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`, `tl.consensus`, `tl.nmf` or `tl.programs`.
    n_clusters
        For `tl.cluster`, any K of its tree. For `tl.programs`, any number, which is fitted from the counts.
        Otherwise one of `uns[key]["stored_n_clusters"]`.

    Returns
    -------
    None, or the copy if `copy=True`. `obs[key]`, its per-cell scores and `uns[key]["n_clusters"]` are replaced.
    The coarse and fine levels change only as far as they must to stay nested. The graph and the embedding stay.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.tl.select(adata, 5)
    >>> adata.obs["mpssc"].nunique()
    5

    """
    result = open_result(adata, key, *PARTITION_RESULTS, StoredPrograms)
    if isinstance(result, StoredPrograms):
        return refit_programs(result, n_clusters, copy=copy)
    assert isinstance(result, StoredPartitions)
    edited = select_partition(result, check_integer("n_clusters", n_clusters, 1), copy=copy)
    return edited if copy else None


@adapt_arguments
@fill_parameter_docs
def split(adata: AnnData, cluster: str, *, n_parts: int = 2, key: str = "mpssc", copy: bool = False) -> AnnData | None:
    """Split one cluster as the tree does. The other clusters keep their names and colors.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`.
    cluster
        The name of the cluster in `obs[key]`. The parts of `"3"` are called `"3,0"`, `"3,1"`, ..., largest first.
    n_parts
        The number of parts.

    Returns
    -------
    None, or the copy if `copy=True`. `obs[key]`, its confidence and `uns[key]["n_clusters"]` are replaced.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.tl.split(adata, "0")
    >>> list(adata.obs["mpssc"].cat.categories[:3])
    ['0,0', '0,1', '1']

    """
    result = open_result(adata, key, StoredClustering)
    edited = split_cluster(result, str(cluster), check_integer("n_parts", n_parts, 2), copy=copy)
    return edited if copy else None


@adapt_arguments
@fill_parameter_docs
def merge(
    adata: AnnData, clusters: Sequence[str], *, name: str | None = None, key: str = "mpssc", copy: bool = False
) -> AnnData | None:
    """Merge clusters, whether or not they are neighbors in the tree. The others keep their names and colors.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`, `tl.consensus` or `tl.nmf`.
    clusters
        The names of two or more clusters in `obs[key]`. The new one takes the color of the first.
    name
        The name of the new cluster; by default theirs, joined as in `"1+4"`.

    Returns
    -------
    None, or the copy if `copy=True`. `obs[key]` is replaced, and for `tl.cluster` its confidence and
    `uns[key]["n_clusters"]`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.tl.merge(adata, ["0", "1"])
    >>> list(adata.obs["mpssc"].cat.categories[:2])
    ['0+1', '2']

    """
    result = open_result(adata, key, *PARTITION_RESULTS)
    cluster_names = list(dict.fromkeys(map(str, to_tuple("clusters", clusters))))
    if len(cluster_names) < 2:
        raise ValueError(f"`clusters` must name at least two clusters; got {clusters!r}.")
    edited = merge_clusters(result, cluster_names, None if name is None else str(name), copy=copy)
    return edited if copy else None


@adapt_arguments
@fill_parameter_docs
def undo(adata: AnnData, *, key: str = "mpssc", copy: bool = False) -> AnnData | None:
    """Revert the last `select`, `split` or `merge`. It can be repeated, also after the cells were saved or subset.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster`, `tl.consensus` or `tl.nmf` that was edited.

    Returns
    -------
    None, or the copy if `copy=True`. The labels of every level and their names are as they were before that edit.
    If you have renamed clusters or moved cells since, those labels are first copied to `obs["mpssc_named"]`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata, 6)
    >>> mpssc.tl.merge(adata, ["0", "1"])
    >>> mpssc.tl.undo(adata)
    >>> adata.obs["mpssc"].nunique()
    6

    """
    edited = undo_edit(open_result(adata, key, *PARTITION_RESULTS), copy=copy)
    return edited if copy else None
