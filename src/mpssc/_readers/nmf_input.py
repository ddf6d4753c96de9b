"""The matrix that `tl.nmf` factorizes."""

from dataclasses import replace

import numpy as np
from anndata import AnnData

from .._numerics.arrays import Block, get_stored_values, to_dense
from .._preprocessing.value_types import VALUE_TYPE_DESCRIPTIONS, sample_rows_evenly
from .expression import read_log_base, read_value_type, select_top_genes
from .matrices import GeneSelection

N_COHORT_GENES = 1000


def is_log_cohort(genes: GeneSelection) -> bool:
    """Test for the logarithms of bulk samples: more than N_COHORT_GENES genes, and mostly nonzero values."""
    if genes.matrix.shape[1] <= N_COHORT_GENES or read_value_type(genes) != "log":
        return False
    sample = sample_rows_evenly(genes.matrix)
    return bool(2 * np.count_nonzero(get_stored_values(sample)) > np.prod(sample.shape))


def prepare_nmf_genes(adata: AnnData, genes: GeneSelection, n_top_genes: int | None, *, unlog: bool) -> GeneSelection:
    """Select the `n_top_genes`, if that is not None. With `unlog`, map each logarithm x to base^(x / 2) − 1.

    Factors add on the linear scale. On the log scale, a gene's level is most of its value, and every factor fits that.
    The square root keeps the highest genes from deciding the fit. The base is the recorded one, or else 2.
    """
    if n_top_genes is not None:
        genes = select_top_genes(genes, n_top_genes)
    if not unlog:
        return genes
    if (value_type := read_value_type(genes)) != "log":
        raise ValueError(f"`unlog=True` requires logarithms; got {VALUE_TYPE_DESCRIPTIONS[value_type]}.")
    factor = np.log(read_log_base(adata) if "log1p" in adata.uns else 2) / 2

    def transform_block(block: Block) -> np.ndarray:
        return np.expm1(factor * to_dense(block))

    return replace(genes, matrix=genes.matrix.transform_rows(transform_block))
