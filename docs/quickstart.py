"""Cluster and name scanpy's bundled blood cells, and save two figures and a report."""

import scanpy as sc
from matplotlib import pyplot as plt

import mpssc

MARKERS = {
    "T": ["CD3D", "CD3E", "CD2", "GNLY-"],
    "NK and cytotoxic T": ["GNLY", "NKG7", "GZMB"],
    "B": ["CD79A", "CD79B", "MS4A1"],
    "Plasma": ["MZB1", "IGJ"],
    "Monocyte": ["FCGR3A", "FCN1", "CFD", "S100A8"],
    "cDC1": ["CPVL", "IRF8", "ID2"],
    "cDC2": ["FCER1A", "CLEC10A"],
    "Progenitor": ["PRSS57", "EGFL7", "CYTL1"],
}

adata = sc.datasets.pbmc68k_reduced()
mpssc.tl.cluster(adata, use_rep="X_pca")
mpssc.tl.annotate(adata, MARKERS)
mpssc.tl.assess(adata, "cell_type")
for name, row in mpssc.get.summary(adata, key="cell_type_assessment").iterrows():
    print(f"{name}, {row['size']} cells: {row['call']}. {row['reason']}")

sc.pl.umap(adata, color=["mpssc", "cell_type"], legend_loc="on data", legend_fontoutline=2, show=False)
plt.savefig("mpssc_types.png", dpi=150, bbox_inches="tight")
mpssc.report(adata, "mpssc_report.html", groupby="cell_type")

mpssc.tl.consensus(adata, range(2, 13), use_rep="X_pca", n_resamples=20)
figure = plt.figure(figsize=(12, 8), layout="constrained")
top, bottom = figure.subfigures(2)
blocks_ax, weights_ax = top.subplots(1, 2)
heatmap_ax, cdf_ax, delta_ax = bottom.subplots(1, 3)
mpssc.pl.blocks(adata, ax=blocks_ax, show=False)
mpssc.pl.kernel_weights(adata, ax=weights_ax, show=False)
mpssc.pl.consensus_heatmap(adata, ax=heatmap_ax, show=False)
mpssc.pl.consensus_cdf(adata, ax=cdf_ax, show=False)
mpssc.pl.delta_area(adata, ax=delta_ax, show=False)
figure.savefig("mpssc_method.png", dpi=120, bbox_inches="tight")
print("Saved mpssc_types.png, mpssc_method.png and mpssc_report.html")
