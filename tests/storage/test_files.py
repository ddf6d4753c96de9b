"""Results in files, and files of every format version."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import FIXTURES, assert_plots_have_data, render_all_plots
from simulate import make_blobs

import mpssc
from mpssc._storage.migration import FORMAT_VERSION

FIRST_FORMAT_BY_PLOT = {
    "assessment": 2,
    "programs": 2,
    "program_selection": 2,
    "tree": 2,
    "abundance": 3,
    "annotation": 3,
    "domains": 4,
}


def test_consensus_file_size(tmp_path):
    adata = make_blobs((1000, 600, 400))
    mpssc.tl.consensus(adata, method="kmeans", n_resamples=20, n_null=0)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    assert (tmp_path / "cells.h5ad").stat().st_size < 25e6


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(zarr|anndata)", "ignore:.*[Zz]arr")
@pytest.mark.parametrize("file_format", ["h5ad", "zarr"])
def test_file_round_trip(analyzed_adata, file_format, tmp_path):
    mpssc.tl.cluster(analyzed_adata, 2, preset="paper", restrict_to=("mpssc", ["0", "1"]), key_added="paper")
    mpssc.tl.cluster(analyzed_adata, use_rep=["X", "X_pca"], key_added="two")
    getattr(analyzed_adata, f"write_{file_format}")(tmp_path / f"cells.{file_format}")
    loaded = getattr(ad, f"read_{file_format}")(tmp_path / f"cells.{file_format}")
    for name in mpssc.get.__all__:
        first, second = (getattr(mpssc.get, name)(adata) for adata in (analyzed_adata, loaded))
        pd.testing.assert_frame_equal(
            pd.DataFrame(first), pd.DataFrame(second), obj=name, check_dtype=False, check_categorical=False
        )
    np.testing.assert_array_equal(*(mpssc.get.kernel(adata, 3, key="paper") for adata in (analyzed_adata, loaded)))
    assert render_all_plots(loaded) == render_all_plots(analyzed_adata)
    mpssc.tl.select(loaded, 2, key="nmf")
    mpssc.tl.consensus(loaded, 2, method="pam", n_resamples=3, n_null=0)
    assert "consensus_k5" not in loaded.obs


@pytest.mark.parametrize("version", [1, 2, 3])
@pytest.mark.slow
def test_stored_format_opens(version):
    # Each was written once by the script beside it, and must never be written again.
    adata = ad.read_h5ad(FIXTURES / f"format_{version}.h5ad")
    newer_plots = [name for name, first_version in FIRST_FORMAT_BY_PLOT.items() if first_version > version]
    assert_plots_have_data(adata, exclude=newer_plots)
    assert len(mpssc.pl.blocks(adata, steps=True, show=False)) == 4
    for key in ("mpssc", "paper"):
        np.testing.assert_allclose(mpssc.get.kernel(adata, key=key), adata.obsp[f"{key}_affinities"], atol=1e-6)
        np.testing.assert_allclose(mpssc.get.target_matrix(adata, key=key), adata.obsp[f"{key}_P"], atol=1e-6)
    for key in ("consensus", "nmf"):
        np.testing.assert_allclose(mpssc.get.consensus_matrix(adata, 3, key=key), adata.obsp[f"{key}_k3"], atol=1e-6)
        mpssc.tl.select(adata, 4, key=key)
        assert adata.obs[key].tolist() == adata.obs[f"{key}_k4"].tolist()
    assert set(mpssc.get.top_genes(adata, 3)["factor"]) == {"0", "1", "2"}


def test_format_1_edit_save_and_rerun(tmp_path):
    adata = ad.read_h5ad(FIXTURES / "format_1.h5ad")
    stored_n_clusters = list(adata.uns["mpssc"]["stored_n_clusters"])
    kernel = mpssc.get.kernel(adata)
    for use_tree in (
        mpssc.get.tree,
        lambda loaded: mpssc.tl.split(loaded, "0"),
        lambda loaded: mpssc.tl.select(loaded, 30),
    ):
        with pytest.raises(ValueError, match=r"[Rr]erun mpssc\.tl\.cluster"):
            use_tree(adata)
    mpssc.tl.select(adata, stored_n_clusters[-1])
    assert adata.obs["mpssc"].tolist() == adata.obs[f"mpssc_k{stored_n_clusters[-1]}"].tolist()
    np.testing.assert_array_equal(adata.obs["mpssc_confidence"], adata.obsm["mpssc_confidences"][:, -1])
    mpssc.tl.merge(adata, ["0", "1"], key="paper")
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    assert adata.uns["mpssc"]["format_version"] == FORMAT_VERSION
    np.testing.assert_array_equal(mpssc.get.kernel(adata), kernel)
    mpssc.tl.cluster(adata, use_rep="X")
    assert mpssc.get.tree(adata).loc[2, "level"] == "coarse"


def test_format_2_keeps_names_and_edits(tmp_path):
    adata = ad.read_h5ad(FIXTURES / "format_2_edited.h5ad")
    before = adata.obs["mpssc"].tolist()
    assert set(before) == {"T,0", "T,1", "B or NK"}
    assert sorted(mpssc.get.summary(adata, key="mpssc_assessment").index) == sorted(set(before))
    assert mpssc.get.summary(adata, key="mpssc_assessment")["reason"].str.endswith(".").all()
    mpssc.tl.select(adata, 3)
    assert set(adata.obs["mpssc"]) == {"T", "B", "NK"}
    adata.write_h5ad(tmp_path / "cells.h5ad")
    adata = ad.read_h5ad(tmp_path / "cells.h5ad")
    mpssc.tl.undo(adata)
    assert adata.obs["mpssc"].tolist() == before


def test_format_3_names_are_drawn_after_corrections_and_backed_up():
    adata = ad.read_h5ad(FIXTURES / "format_3.h5ad")
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.add_categories("other")
    adata.obs.loc[adata.obs_names[:3], "cell_type"] = "other"
    assert mpssc.get.summary(adata, key="cell_type").loc["other", "size"] == 3
    mpssc.tl.annotate(adata, {"T": ["g0", "g3"], "B": ["g1", "g4"]})
    assert (adata.obs["cell_type_named"] == "other").sum() == 3


def test_newer_format_raises(analyzed_adata):
    analyzed_adata.uns["mpssc"]["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="newer"):
        mpssc.get.kernel(analyzed_adata)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(zarr|anndata|xarray|dask)", "ignore:.*([Zz]arr|experimental)")
def test_lazily_read_results(analyzed_adata, tmp_path):
    analyzed_adata.write_h5ad(tmp_path / "cells.h5ad")
    loaded = ad.read_h5ad(tmp_path / "cells.h5ad")
    assert render_all_plots(ad.experimental.read_lazy(tmp_path / "cells.h5ad")) == render_all_plots(loaded)
    for key in ("mpssc", "consensus", "nmf", "programs"):
        lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
        mpssc.tl.select(lazy, 4, key=key)
        assert lazy.obs[key].tolist() == mpssc.tl.select(loaded, 4, key=key, copy=True).obs[key].tolist()
    lazy = ad.experimental.read_lazy(tmp_path / "cells.h5ad")
    mpssc.report(lazy, tmp_path / "report.html")
    assert "population" in (tmp_path / "report.html").read_text("utf-8")
    mpssc.tl.cluster(lazy)
    assert lazy.obs["mpssc"].tolist() == loaded.obs["mpssc"].tolist()


@pytest.mark.parametrize("name", ["format_2", "format_3"])
def test_migrated_input_is_replayed(name):
    adata = ad.read_h5ad(FIXTURES / f"{name}.h5ad")
    mpssc.tl.assess(adata, "mpssc")
    assert adata.uns["mpssc_assessment"]["params"]["views"] == {"0": {"name": "X", "transform": "identity"}}
