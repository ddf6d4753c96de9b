"""Draw the README's figure, given an .h5ad of CITE-seq with `obsm["X_pca"]`, `obsm["X_protein"]` and `obs["label"]`."""

import sys
from pathlib import Path

import scanpy as sc
from matplotlib import pyplot as plt

import mpssc

adata = sc.io.read_h5ad(sys.argv[1])
adata.obs["published type"] = adata.obs["label"]
adata.obsm["RNA"] = adata.obsm["X_pca"]
adata.obsm["protein"] = adata.obsm["X_protein"]
mpssc.tl.cluster(adata, use_rep=["RNA", "protein"])
mpssc.tl.consensus(adata, range(2, 13), use_rep=["RNA", "protein"])

figure = plt.figure(figsize=(12, 8.6), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=(1.2, 1))
blocks_ax, weights_ax = top.subplots(1, 2, width_ratios=(1.2, 1))
heatmap_ax, cdf_ax, delta_ax = bottom.subplots(1, 3, width_ratios=(1.2, 1, 1))
mpssc.pl.blocks(adata, annotations="published type", ax=blocks_ax, show=False)
mpssc.pl.view_weights(adata, ax=weights_ax, show=False)
mpssc.pl.consensus_heatmap(adata, ax=heatmap_ax, show=False)
mpssc.pl.consensus_cdf(adata, ax=cdf_ax, show=False)
mpssc.pl.delta_area(adata, ax=delta_ax, show=False)
figure.savefig(Path(__file__).with_name("method.png"), dpi=100, bbox_inches="tight")
