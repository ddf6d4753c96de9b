"""Results in objects that `ad.concat` has joined."""

import anndata as ad
import pytest
from helpers import compute_ari
from simulate import make_counts

import mpssc

TOOLS = {
    "mpssc": (mpssc.tl.cluster, mpssc.get.kernel),
    "consensus": (lambda a: mpssc.tl.consensus(a, [2, 3, 4], n_resamples=6, n_null=0), mpssc.get.consensus_matrix),
    "nmf": (lambda a: mpssc.tl.nmf(a, [2, 3, 4], n_runs=3), lambda a: mpssc.get.consensus_matrix(a, key="nmf")),
}


@pytest.mark.parametrize("key", TOOLS)
@pytest.mark.parametrize("options", [{}, {"uns_merge": "same"}, {"uns_merge": "first", "join": "outer"}], ids=str)
def test_concatenated_results_require_rerun(key, options):
    tool, getter = TOOLS[key]
    parts = [make_counts(seed=0), make_counts((50, 40, 20), seed=1)]
    for part in parts:
        tool(part)
    concatenated = ad.concat(parts, index_unique="-", **options)
    with pytest.raises(ValueError, match=r"not all analyzed together.*Rerun"):
        getter(concatenated)
    tool(concatenated)
    assert compute_ari(concatenated, key) == 1
    assert getter(concatenated).shape == (235, 235)


def test_concatenated_subsets_of_one_result(analyzed_adata):
    concatenated = ad.concat([analyzed_adata[60:], analyzed_adata[:60]], uns_merge="first")
    assert mpssc.get.consensus_matrix(concatenated).shape == (125, 125)
