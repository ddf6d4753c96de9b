"""The partition of the labeled datasets into a development half and a held-out half."""

# Datasets that share cells, donors or a laboratory are one study. Every other dataset is a separate study.
_PREFIXES_BY_STUDY = {
    "10x": ("zheng", "pbmc", "cell_lines"),
    "islets": ("baron", "muraro", "segerstolpe", "wang", "xin", "pancreas_trvae"),
    **{name: (name,) for name in ("deng", "hao", "kang", "tian", "zeisel")},
}


def get_study(name):
    return next((study for study, prefixes in _PREFIXES_BY_STUDY.items() if name.startswith(prefixes)), name)


def select_held_out(names):
    """Return the datasets of every second study, in alphabetical order."""
    studies = sorted(set(map(get_study, names)))[1::2]
    return [name for name in names if get_study(name) in studies]
