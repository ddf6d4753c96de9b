"""The paper's t-SNE of the target matrix."""

from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._model.target_tsne import embed_target_matrix
from .._numerics.parallel import use_thread_pool
from .._storage.cluster import StoredClustering
from .._storage.lookup import open_result
from .._storage.ownership import check_keys_available
from .._storage.slots import Slots
from .._storage.write import prepare_for_writing, update_result
from .._validation import check_n_jobs, resolve_seed


@adapt_arguments
@fill_parameter_docs
def tsne(
    adata: AnnData,
    *,
    key: str = "mpssc",
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Embed the cells by t-SNE, with the positive entries of P̂ as the joint probabilities.

    Parameters
    ----------
    adata
        The cells, with a result of `tl.cluster` that has its graph.

    Returns
    -------
    None, or the copy, with `obsm["X_mpssc_tsne"]`. Draw it with `sc.pl.embedding(adata, "mpssc_tsne")`.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> mpssc.tl.cluster(adata)
    >>> mpssc.tl.tsne(adata)
    >>> sc.pl.embedding(adata, "mpssc_tsne", color="mpssc")

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    result = open_result(adata, key, StoredClustering)
    check_keys_available(adata, key, {"obsm": [result.tsne_key]})
    with use_thread_pool(n_jobs):
        layout = embed_target_matrix(result.read_target_matrix(), result.read_factor(), np.random.default_rng(seed))
    adata = prepare_for_writing(adata, copy=copy)
    update_result(adata, key, Slots(obsm={result.tsne_key: layout}).pad_rows(result.rows, adata.n_obs))
    return adata if copy else None
