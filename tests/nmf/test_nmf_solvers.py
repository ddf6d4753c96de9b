"""The NMF solvers and measures. The values of R NMF come from fixtures/r_nmf.R."""

import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, read_r_table
from scipy import sparse
from scipy.special import kl_div
from simulate import make_counts
from sklearn.decomposition import NMF

import mpssc
from mpssc._consensus.consensus import compute_consensus
from mpssc._nmf.measures import compute_fit_measures, compute_gene_specificity
from mpssc._nmf.rank import apply_cophenetic_rules, compute_rank_one_objective
from mpssc._nmf.solvers import run_accelerated, run_brunet

parametrize_formats = pytest.mark.parametrize("convert", [np.ascontiguousarray, sparse.csr_array])


def read_r_nmf(name):
    return read_r_table("r_nmf", name)


@parametrize_formats
def test_brunet_matches_r(convert):
    run = run_brunet(convert(read_r_nmf("input")), read_r_nmf("start_w"), read_r_nmf("start_h"), 2000, "raw")
    n_iter, objective = read_r_table("r_nmf", "end", header=0)[0]
    assert (run.n_iter, run.converged) == (n_iter, True)
    assert run.objective == pytest.approx(objective, rel=1e-5)
    np.testing.assert_allclose(run.loadings, read_r_nmf("end_w"), rtol=1e-8, atol=1e-10)
    np.testing.assert_allclose(run.usage, read_r_nmf("end_h"), rtol=1e-8, atol=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_formats
@pytest.mark.parametrize("rank", [2, 11])
def test_brunet_matches_sklearn(rank, convert):
    values = read_r_nmf("input")
    rng = np.random.default_rng(0)
    loadings = rng.random((values.shape[1], rank))
    usage = rng.random((len(values), rank))
    run = run_brunet(convert(values), loadings, usage, 9, "raw")
    model = NMF(rank, init="custom", solver="mu", beta_loss="kullback-leibler", max_iter=9, tol=0)
    np.testing.assert_allclose(run.usage, model.fit_transform(values, W=usage, H=loadings.T.copy()), rtol=1e-9)
    np.testing.assert_allclose(run.loadings, model.components_.T, rtol=1e-9, atol=1e-15)


@parametrize_formats
def test_accelerated_needs_fewer_iterations_than_brunet(convert):
    values = read_r_nmf("input")
    initial_factors = (read_r_nmf("start_w"), read_r_nmf("start_h"))
    brunet_run = run_brunet(values, *initial_factors, 2000, "raw")
    accelerated_run = run_accelerated(convert(values.astype(np.float32)), *initial_factors, 2000, 1e-4)
    assert accelerated_run.objective == pytest.approx(
        kl_div(values, accelerated_run.usage @ accelerated_run.loadings.T).sum(), rel=1e-4
    )
    assert accelerated_run.objective < 1.01 * brunet_run.objective
    assert accelerated_run.n_iter < brunet_run.n_iter / 3


def test_measures_match_r():
    expected = pd.read_csv(FIXTURES / "r_nmf" / "measures.csv.gz").iloc[0]
    consensus = compute_consensus(read_r_nmf("runs").astype(np.int8), 4, np.arange(26))
    np.testing.assert_allclose(consensus.matrix, read_r_nmf("consensus"), atol=1e-7)
    actual = compute_fit_measures(read_r_nmf("input"), read_r_nmf("best_w"), read_r_nmf("best_h"))
    actual |= {name: consensus.statistics[name] for name in ("cophenetic", "dispersion", "silhouette_consensus")}
    for name, value in actual.items():
        assert value == pytest.approx(expected[name.replace("_", ".")], rel=1e-9), name
    np.testing.assert_allclose(
        compute_gene_specificity(read_r_nmf("best_w")), read_r_nmf("gene_scores")[:, 0], atol=1e-9
    )


def test_cophenetic_rules():
    ranks = apply_cophenetic_rules(pd.Series([0.98, 1.0, 0.99, 0.9, 0.89], range(2, 7)))
    assert ranks == {"cophenetic_largest_drop": 4, "cophenetic_first_fall": 3}


@pytest.mark.parametrize("loss", ["kl", "frobenius"])
def test_rank_one_objective_matches_solver(loss):
    adata = make_counts()
    mpssc.tl.nmf(adata, 1, n_runs=2, loss=loss)
    assert compute_rank_one_objective(adata.X, loss) == pytest.approx(
        adata.uns["nmf"]["summary"]["objective"][1], rel=1e-4
    )
