"""A MuData works wherever an AnnData does."""

import anndata as ad
import mudata
import numpy as np
import pandas as pd
import pytest
from helpers import assert_plots_have_data, hash_adata, is_nested, is_same_partition
from scipy import sparse
from simulate import make_adata, make_blobs

import mpssc

pytestmark = pytest.mark.filterwarnings("ignore:::mudata", "ignore:The views")


def make_mudata(protein_rows=slice(None)):
    """Return four types, of which the RNA counts separate two pairs, and the proteins the other two pairs."""
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 4
    obs = make_adata(np.zeros((400, 1)), labels).obs
    counts = rng.poisson(np.where(labels[:, None] // 2 == np.arange(120) % 2, 5, 0.5))
    rna = ad.AnnData(
        sparse.csr_matrix(counts, dtype=np.float32), obs, pd.DataFrame(index=[f"g{i}" for i in range(120)])
    )
    protein = ad.AnnData(rng.normal(size=(400, 8)) + 4 * (labels % 2)[:, None], obs[[]])
    return mudata.MuData({"prot": protein[protein_rows].copy(), "rna": rna})


@pytest.mark.parametrize("use_rep", [None, ["rna", "prot"]])
@pytest.mark.parametrize("protein_rows", [slice(None), slice(None, None, -1)], ids=["aligned", "reversed"])
def test_mudata_modalities_are_views(use_rep, protein_rows):
    mdata = make_mudata(protein_rows)
    assert mpssc.tl.cluster(mdata, use_rep=use_rep) is None
    assert is_same_partition(mdata.obs["mpssc"], mdata["rna"].obs["label"][mdata.obs_names])
    assert sorted(mdata.uns["mpssc"]["params"]["use_rep"]) == ["prot", "rna"]
    assert "rna:label" not in mdata.obs
    assert "mpssc" not in mdata["rna"].obs


def test_mudata_modality_uses_its_default_representation():
    mdata = make_mudata()
    mdata["rna"].obsm["X_scVI"] = make_blobs((300, 100)).obsm["X_pca"]
    mpssc.tl.cluster(mdata["rna"])
    for use_rep in ("rna", "rna:X_scVI"):
        labels = mpssc.tl.cluster(mdata, use_rep=use_rep, copy=True).obs["mpssc"]
        assert labels.tolist() == mdata["rna"].obs["mpssc"].tolist()
    assert "mpssc" not in mdata.obs


def test_mudata_modality_with_fewer_cells():
    mdata = make_mudata(np.arange(400) % 5 > 0)
    mpssc.tl.cluster(mdata)
    labels = mdata.obs["mpssc"]
    true_labels = mdata["rna"].obs["label"].astype(int)
    assert is_same_partition(labels[mdata["prot"].obs_names], true_labels[mdata["prot"].obs_names])
    assert is_nested(labels[true_labels.index], true_labels // 2)


@pytest.mark.slow
def test_mudata_every_function(tmp_path):
    mdata = make_mudata()
    mdata["rna"].obs["sample"] = (np.arange(400) // 4 % 6).astype(str)
    mdata.obs["treated"] = np.arange(400) // 4 % 2 == 0
    mpssc.tl.cluster(mdata)
    mpssc.tl.consensus(mdata, [2, 3, 4], use_rep="rna", n_resamples=4, n_null=0)
    mpssc.tl.nmf(mdata, [2, 3], n_runs=2)
    mpssc.tl.programs(mdata, [2, 3], n_runs=2)
    mpssc.tl.stability(mdata, "mpssc", n_resamples=2)
    mpssc.tl.assess(mdata, "rna:label")
    mpssc.tl.annotate(mdata, {"even": ["g0", "g2"], "odd": ["g1", "g3"]})
    mpssc.tl.abundance(mdata, "mpssc", sample_key="rna:sample", condition_key="treated")
    mpssc.tl.predict(mdata, mdata, key="cell_type", key_added="predicted")
    mdata.obsm["spatial"] = np.random.default_rng(0).random((400, 2)) + np.arange(400)[:, None] % 4
    mpssc.tl.domains(mdata, 4, n_resamples=2)
    mpssc.tl.merge(mdata, ["0", "1"])
    mpssc.tl.undo(mdata)
    mpssc.tl.tsne(mdata)
    mdata.write(tmp_path / "cells.h5mu")
    mdata = mudata.read(tmp_path / "cells.h5mu")
    assert mdata.obs["cell_type"].value_counts().to_dict() == {"even": 200, "odd": 200}
    assert set(mpssc.get.summary(mdata, key="rna:label_assessment")["verdict"]) == {"distinct"}
    assert mdata["rna"].varm["nmf_W_k2"].shape == (120, 2)
    assert_plots_have_data(mdata)
    mpssc.report(mdata, tmp_path / "report.html")
    assert "modality prot" in (tmp_path / "report.html").read_text("utf-8")


def test_mudata_rerun_removes_slots_and_error_changes_nothing():
    mdata = make_mudata()
    mpssc.tl.cluster(mdata)
    before = hash_adata(mdata)
    with pytest.raises(ValueError, match="n_clusters"):
        mpssc.tl.cluster(mdata, 0)
    assert hash_adata(mdata) == before
    mpssc.tl.cluster(mdata, store_graph=False)
    assert not mdata.obsp
    assert "mpssc_neighbors" not in mdata.uns
