"""Marker lists from the literature. They, and their correspondence to the published labels, are model-labelled."""

import re

import numpy as np

BLOOD = {
    "T": "CD3D CD3E IL7R CD2",
    "NK": "GNLY NKG7 KLRD1 KLRF1",
    "B": "MS4A1 CD79A CD79B CD19",
    "classical monocyte": "CD14 LYZ S100A8 FCN1",
    "non-classical monocyte": "FCGR3A MS4A7 CDKN1C",
    "dendritic": "FCER1A CD1C CLEC10A CST3",
    "platelet": "PPBP PF4 GNG11",
    "progenitor": "CD34 SOX4 PRSS57 SPINK2",
}
PANCREAS = {
    "alpha": "Gcg Arx Irx1 Irx2",
    "beta": "Ins1 Ins2 Nnat Pdx1 Nkx6-1",
    "delta": "Sst Hhex Rbp4",
    "epsilon": "Ghrl Mboat4",
    "ductal": "Sox9 Spp1 Anxa2 Krt19 Bicc1",
    "endocrine progenitor": "Neurog3 Btbd17 Gadd45a Sox4",
    "endocrine precursor": "Fev Chgb Cck",
    "acinar": "Cpa1 Ptf1a Cela1 Ctrb1",
}
MARROW = {
    "erythroid": "Car1 Car2 Klf1 Hba-a2 Ermap",
    "megakaryocyte": "Pf4 Itga2b Pbx1 Vwf",
    "neutrophil": "Elane Mpo Cebpe Gfi1 Prtn3",
    "monocyte": "Csf1r Irf8 F13a1 Ly86",
    "basophil": "Prss34 Mcpt8 Lmo4",
    "eosinophil": "Prg2 Prg3 Epx",
    "dendritic": "Cd74 H2-Aa H2-Eb1",
    "lymphoid": "Ccl5 Gzma Nkg7",
}
OTHER_TISSUES = {
    "neutrophil": "FCGR3B CXCR2 CSF3R S100A8 S100A9",
    "macrophage": "CD68 C1QA C1QB APOE MARCO",
    "endothelial": "PECAM1 VWF CDH5 CLDN5",
    "fibroblast": "COL1A1 DCN LUM COL6A2 VIM",
    "epithelial": "EPCAM KRT8 KRT18 KRT19",
    "smooth muscle": "ACTA2 TAGLN MYL9 MYH11",
    "neuron": "RBFOX3 SNAP25 SYT1 ENO2 TUBB3",
    "astrocyte": "GFAP AQP4 S100B SLC1A3",
    "hepatocyte": "ALB APOA1 SERPINA1 TTR",
}

_BLOOD_PATTERNS = {
    "T": r"\bT\b|T activated|CD4\+|CD8\+|-t$|-t-|cytotoxic",
    "NK": "NK|nk",
    "B": r"\bB\b|b-cells",
    "classical monocyte": r"CD14|cd14",
    "non-classical monocyte": "FCGR3A|CD16",
    "dendritic": "^DC",
    "platelet": "Platelet|Mk",
    "progenitor": "CD34",
}
_PANCREAS_PATTERNS = {
    "alpha": "Alpha",
    "beta": "Beta",
    "delta": "Delta",
    "epsilon": "Epsilon",
    "ductal": "Ductal|Ngn3 low",
    "endocrine progenitor": "Ngn3 high",
    "endocrine precursor": "Pre-endocrine",
}
_MARROW_PATTERNS = {
    "erythroid": "Ery",
    "megakaryocyte": "Mk",
    "neutrophil": "Neu",
    "monocyte": "Mo",
    "basophil": "Baso",
    "eosinophil": "Eos",
    "dendritic": "DC",
    "lymphoid": "Lymph",
}
# The lists of each dataset, and a regular expression for the published labels that each list describes.
LISTS_BY_DATASET = {
    "pbmc3k": (BLOOD, _BLOOD_PATTERNS),
    "kang_ifnb_counts": (BLOOD, _BLOOD_PATTERNS),
    "zheng_pbmc_facs": (BLOOD, _BLOOD_PATTERNS),
    "paul15": (MARROW, _MARROW_PATTERNS),
    "zheng_sorted_union": (BLOOD, _BLOOD_PATTERNS),
    "pancreas_endocrinogenesis": (PANCREAS, _PANCREAS_PATTERNS),
}


def split_lists(lists):
    return {name: genes.split() for name, genes in lists.items()}


def map_labels_to_lists(labels, patterns):
    """Return the name of the list that describes each label, or "" if none does."""
    names = {
        label: next((name for name, pattern in patterns.items() if re.search(pattern, label)), "")
        for label in set(labels)
    }
    return np.array([names[label] for label in labels], object)
