"""The tools that analyze labels, on every input format and on degenerate input."""

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from helpers import get_tick_labels, hash_adata
from scipy import sparse
from simulate import make_counts

import mpssc

MARKERS = {"T细胞/$a$": ["g0", "g3"], "=B": ["g1", "g4"]}


@pytest.fixture(scope="module")
def clustered_adata():
    adata = make_counts((90, 60, 40), n_genes=120)
    adata.obs["sample"] = pd.Categorical((np.arange(190) % 6).astype(str))
    adata.obs["condition"] = adata.obs["sample"].isin(["0", "1", "2"])
    return mpssc.tl.cluster(adata, copy=True)


def run_label_tools(adata, reference, directory):
    mpssc.tl.annotate(adata, MARKERS)
    mpssc.tl.assess(adata, "cell_type", batch_key="sample")
    mpssc.tl.abundance(adata, "cell_type", sample_key="sample", condition_key="condition")
    mpssc.tl.predict(adata, reference, key="label", key_added="new")
    mpssc.report(adata, directory / "report.html", groupby="cell_type")
    tables = (mpssc.get.summary(adata, key=f"cell_type{suffix}") for suffix in ("", "_assessment", "_abundance"))
    return [adata.obs[["cell_type", "new"]].to_csv(), *(table.to_csv(float_format="%.3g") for table in tables)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(zarr|anndata|xarray|dask)", "ignore:.*([Zz]arr|experimental)", "ignore:Glyph")
@pytest.mark.parametrize("input_format", ["csc", "integers", "fortran", "dask", "view", "backed", "lazy", "zarr"])
def test_label_tools_input_formats(clustered_adata, input_format, tmp_path):
    expected = run_label_tools(clustered_adata.copy(), clustered_adata, tmp_path)
    adata = clustered_adata.copy()
    match input_format:
        case "csc":
            adata.X = sparse.csc_array(adata.X)
        case "integers":
            adata.X = sparse.csr_matrix(adata.X, dtype=np.int64)
        case "fortran":
            adata.X = np.asfortranarray(adata.X, np.float64)
        case "dask":
            adata.X = da.from_array(adata.X, chunks=(50, -1))
        case "view":
            adata = clustered_adata[:]
        case "zarr":
            run_label_tools(adata, clustered_adata, tmp_path)
            adata.write_zarr(tmp_path / "cells.zarr")
            adata = ad.read_zarr(tmp_path / "cells.zarr")
        case _:
            adata.X = sparse.csr_matrix(adata.X)
            path = tmp_path / "cells.h5ad"
            adata.write_h5ad(path)
            adata = ad.read_h5ad(path, backed="r") if input_format == "backed" else ad.experimental.read_lazy(path)
    before = hash_adata(clustered_adata)
    assert run_label_tools(adata, clustered_adata if input_format == "view" else adata, tmp_path) == expected
    assert hash_adata(clustered_adata) == before
    if input_format == "backed":
        adata.file.close()


@pytest.mark.parametrize("n_cells", [2, 5, 12])
def test_label_tools_few_cells(n_cells, tmp_path):
    adata = make_counts((n_cells - n_cells // 2, n_cells // 2), n_genes=120)
    mpssc.tl.cluster(adata, 2)
    mpssc.tl.assess(adata, "mpssc")
    mpssc.tl.annotate(adata, {"first": ["g0", "g2"]})
    mpssc.tl.predict(adata, adata, key="label", key_added="new")
    mpssc.report(adata, tmp_path / "report.html")
    assert adata.obs["new"].equals(adata.obs["label"])
    assert mpssc.get.summary(adata, key="mpssc_assessment")["size"].sum() == n_cells
    assert [label.get_text() for label in mpssc.pl.annotation(adata, show=False).get_xticklabels()] == ["g0", "g2"]


def test_label_tools_one_type_empty_cells_and_subclusters(clustered_adata, tmp_path):
    adata = clustered_adata.copy()
    adata.X[:2] = 0
    adata.obs["all"] = "one"
    mpssc.tl.predict(adata, clustered_adata, key="label", key_added="new")
    assert adata.obs["new"].isna().to_numpy().nonzero()[0][:2].tolist() == [0, 1]
    mpssc.tl.predict(clustered_adata.copy(), adata, key="all")
    mpssc.tl.assess(adata, "all")
    mpssc.tl.abundance(adata, "all", sample_key="sample", condition_key="condition")
    assert adata.uns["all_abundance"]["summary"]["p_value"].tolist() == pytest.approx([1], abs=1e-3)
    assert get_tick_labels(mpssc.pl.abundance(adata, show=False)) == {"one"}
    mpssc.tl.cluster(adata, restrict_to=("label", ["1", "2"]))
    mpssc.tl.annotate(adata, {"B": ["g1", "g4"], "NK": ["g2", "g5"]}, key="mpssc_R")
    assert adata.obs["cell_type"].value_counts().to_dict() == {"B": 60, "NK": 40}
    mpssc.report(adata, tmp_path / "report.html", groupby="cell_type")


def test_annotate_without_any_match(clustered_adata, tmp_path):
    adata = clustered_adata.copy()
    adata.X[:, 7] = 0
    mpssc.tl.annotate(adata, {"absent": ["g7"]})
    assert adata.obs["cell_type"].isna().all()
    adata.write_h5ad(tmp_path / "cells.h5ad")
    assert len(mpssc.pl.annotation(ad.read_h5ad(tmp_path / "cells.h5ad"), show=False).get_yticklabels()) == 3
