"""Accessors, containers and settings that every public function accepts."""

import numpy as np
import pandas as pd
import pytest
from anndata.acc import A
from helpers import hash_adata
from simulate import make_blobs, make_counts

import mpssc


@pytest.fixture(scope="module")
def adata():
    adata = make_counts((90, 60, 40), n_genes=120, background=2)
    adata.layers["counts"] = adata.X[::-1].copy()
    adata.var["first_half"] = np.arange(120) < 60
    adata.obs["sample"] = (np.arange(190) % 6).astype(str)
    adata.obs["treated"] = np.arange(190) % 2 == 0
    adata.obsm["latent"] = make_blobs((90, 60, 40)).obsm["X_pca"]
    return adata


@pytest.mark.parametrize(
    ("tool", "accessors", "names"),
    [
        (
            mpssc.tl.cluster,
            {"layer": A.layers["counts"], "mask_var": A.var["first_half"], "restrict_to": (A.obs["label"], ["0", "1"])},
            {"layer": "counts", "mask_var": "first_half", "restrict_to": ("label", ["0", "1"])},
        ),
        (mpssc.tl.cluster, {"batch_key": [A.obs["sample"], "treated"]}, {"batch_key": ["sample", "treated"]}),
        (
            mpssc.tl.assess,
            {"groupby": A.obs["label"], "batch_key": A.obs["sample"]},
            {"groupby": "label", "batch_key": "sample"},
        ),
        (
            mpssc.tl.abundance,
            {"groupby": A.obs["label"], "sample_key": A.obs["sample"], "condition_key": A.obs["treated"]},
            {"groupby": "label", "sample_key": "sample", "condition_key": "treated"},
        ),
        (mpssc.tl.predict, {"key": A.obs["label"], "use_rep": A.obsm["latent"]}, {"key": "label", "use_rep": "latent"}),
    ],
)
def test_accessors_equal_names(adata, tool, accessors, names):
    options = {"reference": adata, "key_added": "new"} if tool is mpssc.tl.predict else {}
    actual, expected = (tool(adata, copy=True, **options, **arguments) for arguments in (accessors, names))
    assert hash_adata(actual) == hash_adata(expected)


@pytest.mark.parametrize(
    "options", [{"use_rep": A.varm["PCs"]}, {"batch_key": A.var["first_half"]}, {"mask_var": A.obs["treated"]}], ids=str
)
def test_accessor_of_wrong_axis(adata, options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}` must refer to"):
        mpssc.tl.cluster(adata, **options)


@pytest.mark.parametrize("function", [mpssc.tl.consensus, mpssc.pl.tree, mpssc.get.summary])
def test_dataframe_raises_type_error(adata, function):
    with pytest.raises(TypeError, match=r"got DataFrame.*AnnData\(values\)"):
        function(adata.to_df())


def test_summary_defaults_to_only_result(adata):
    result = mpssc.tl.cluster(adata, copy=True)
    pd.testing.assert_frame_equal(mpssc.get.summary(result), mpssc.get.summary(result, key="mpssc"))


def test_labels_of_mixed_types():
    adata = make_blobs()
    adata.obs["mixed"] = np.array([1] * 30 + ["1"] * 30 + ["B"] * 65, object)
    mpssc.tl.assess(adata, "mixed")
    assert mpssc.get.summary(adata)["size"].to_dict() == {"1": 60, "B": 65}
    mpssc.tl.predict(adata, adata, key="mixed", key_added="new", use_rep="X_pca")
    assert set(adata.obs["new"].dropna().astype(str)) == {"1", "B"}


def test_keys_that_files_cannot_store():
    adata = make_blobs()
    adata.obs["T/NK"] = adata.obs["label"]
    with pytest.raises(ValueError, match="Files cannot store a result under 'T/NK_assessment'"):
        mpssc.tl.assess(adata, "T/NK")
    with pytest.raises(ValueError, match="Files cannot store a result under '_index'"):
        mpssc.tl.cluster(adata, key_added="_index")


def test_warning_points_at_caller():
    with pytest.warns(UserWarning, match="wider range") as records:
        mpssc.tl.cluster(make_blobs([40] * 6), range(2, 5))
    assert records[0].filename == __file__
