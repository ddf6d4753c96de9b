"""Tissue domains."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import adapt_arguments
from .._docs import fill_parameter_docs
from .._model.view_selection import combine_views
from .._numerics.parallel import use_thread_pool
from .._readers.input import read_input
from .._readers.selection import select_cells
from .._readers.tissue import can_read_genes, find_library_key, read_log_expression, read_positions, read_sections
from .._readers.views import resolve_input_spec
from .._spatial.domains import AUTOCORRELATION_ALPHA, DENSE_LIMIT, find_domains
from .._spatial.features import compute_features
from .._spatial.neighborhoods import SCALES, Neighborhoods
from .._storage.consensus_storage import list_consensus_slots
from .._storage.domains import DomainsParams, build_domains_result
from .._storage.ownership import check_keys_available, list_result_slots
from .._storage.records import InputParams
from .._storage.write import resolve_output_key, write_result
from .._validation import check_integer, check_n_jobs, resolve_seed, to_tuple
from ._arguments import (
    check_consensus_size,
    warn_about_unrelated_views,
    warn_at_max_n_clusters,
)

_DEFAULT_MAX_DOMAINS = 15
_MIN_CELLS_PER_DOMAIN = 10


@adapt_arguments
@fill_parameter_docs
def domains(
    adata: AnnData,
    n_domains: int | Iterable[int] | None = None,
    *,
    spatial_key: str = "spatial",
    library_key: str | None = None,
    use_rep: str | Sequence[str] | None = None,
    n_resamples: int = 20,
    key_added: str = "domains",
    random_state: Any = 0,
    rng: Any = None,
    n_jobs: int | None = None,
    copy: bool = False,
) -> AnnData | None:
    """Divide tissue sections into domains, such as cortical layers, from expression and position.

    A cell's neighborhoods at several scales are kernels, whose weights are learned. There is no radius or resolution to
    set, and the unit of length does not matter.

    Parameters
    ----------
    adata
        Spots or cells, with coordinates, and with counts, logarithms or an embedding.
    n_domains
        The number of domains, or several numbers to select from by resampling. None is 2 to 15, or fewer below 750
        cells. A selection gives one domain if the tissue has no spatial structure.
    spatial_key
        The entry of `obsm` with two or three coordinates.
    library_key
        The column of `obs` with each cell's section. Neighbors never cross sections, and each section's shift is
        removed. By default the regions of a SpatialData table, or squidpy's `"library_id"`.
    use_rep
        A key of `obsm`, a modality, or a list of such views. By default an integration if there is one, or else the
        genes, or else the PCA.
    n_resamples
        The number of resamples, whose consensus gives the domains and their confidence.

    Returns
    -------
    None, or the copy if `copy=True`. With the default `key_added`, these are written:

    `obs["domains"]`, `obs["domains_confidence"]`
        The domains, and the mean consensus of each cell with its domain.
    `obs["domains_k5"]`, ...
        The domains for each number that was tried. `tl.select` chooses another one.
    `uns["domains"]["scales"]`
        The `weight` of each scale, by its number of neighbors. 0 is the cell itself.
    `uns["domains"]["reason"]`, `uns["domains"]["summary"]`
        Why this number was selected, and the statistics of each. The plots of `tl.consensus` draw them.

    Examples
    --------
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> adata.obsm["spatial"] = adata.obsm["X_umap"]  # In place of a tissue.
    >>> mpssc.tl.domains(adata, 4)
    >>> mpssc.pl.domains(adata)

    """
    seed = resolve_seed(random_state, rng)
    check_n_jobs(n_jobs)
    check_consensus_size("n_resamples", n_resamples, DENSE_LIMIT)
    cells = select_cells(adata)
    ks = _parse_n_domains(n_domains, len(cells))
    key = resolve_output_key(adata, key_added, copy=copy)
    check_keys_available(adata, key, list_consensus_slots(key, ks))
    positions = read_positions(adata, spatial_key)
    library_key = find_library_key(adata) if library_key is None else library_key
    sections = read_sections(adata, library_key)
    if not np.ptp(positions, axis=0).any():
        raise ValueError(f"`spatial_key`: all cells have the same position in obsm[{spatial_key!r}].")

    with use_thread_pool(n_jobs):
        spec = resolve_input_spec(adata, cells, list_result_slots(adata), use_rep=use_rep)
        from_genes = use_rep is None and can_read_genes(adata, spec)
        view_table = None
        if from_genes:
            matrix = read_log_expression(adata)
        else:
            matrices = read_input(adata, cells, spec).compute_coordinates()
            matrix, _, view_table = combine_views(matrices, "euclidean", None)
        neighborhoods = Neighborhoods.from_positions(positions, sections)
        features = compute_features(matrix, neighborhoods, has_genes=from_genes)
        analysis = find_domains(features, neighborhoods, ks, n_resamples, np.random.default_rng(seed), n_jobs)
        params = DomainsParams(
            input=InputParams.from_spec(spec),
            from_genes=from_genes,
            spatial_key=spatial_key,
            library_key=library_key,
            n_clusters=ks,
            n_resamples=n_resamples,
            dense_limit=DENSE_LIMIT,
            random_state=seed,
        )
        slots, record = build_domains_result(adata, key, features, analysis, params)

    warn_about_unrelated_views(view_table)
    warn_at_max_n_clusters(record.n_clusters, ks, "n_domains")
    if record.n_clusters > 1 and features.p_value > AUTOCORRELATION_ALPHA:
        warnings.warn(
            f"Neighbors are not significantly alike (p = {features.p_value:.2g}), so the {record.n_clusters} domains "
            f"are not spatial. Check that obsm[{spatial_key!r}] is in the order of the cells.",
            stacklevel=3,
        )
    return write_result(adata, key, cells, slots, record, copy=copy)


def _parse_n_domains(n_domains: int | Iterable[int] | None, n_cells: int) -> list[int]:
    max_domains = min(n_cells // _MIN_CELLS_PER_DOMAIN, DENSE_LIMIT // _MIN_CELLS_PER_DOMAIN)
    if max_domains < 3:
        raise ValueError(f"Domains require at least {3 * _MIN_CELLS_PER_DOMAIN} cells; got {n_cells}.")
    if n_domains is None:
        # Domains that are smaller than the largest scale are reproduced by any resample.
        return list(range(2, int(np.clip(n_cells // SCALES[-1], 3, _DEFAULT_MAX_DOMAINS)) + 1))
    reason = "at most 100, and a tenth of the cells"
    ks = sorted({check_integer("n_domains", k, 1, max_domains, reason) for k in to_tuple("n_domains", n_domains)})
    return [k for k in ks if k > 1] or [1]
