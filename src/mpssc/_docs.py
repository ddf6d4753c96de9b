"""The descriptions of the parameters that several public functions share."""

import inspect
import re
import textwrap
from collections.abc import Callable

_SHARED_DESCRIPTIONS = {
    "annotations": "Columns of `obs` to draw as bars.",
    "ax": "The Axes to draw in, one for each panel; None makes a new figure.",
    "batch_key": "Columns of `obs` to correct for, as far as the populations that batches share show a shift.",
    "cells": "Names, indices, a mask or a slice; None is all the cells of the result. At most 30,000.",
    "copy": "Whether to return a modified copy instead of modifying `adata` in place.",
    "dense_limit": "Above this many cells, the consensus tree and the statistics come from a sample of this size.",
    "gene_symbols": (
        "The column of `var` with the genes' symbols. By default a usual one, such as `feature_name`, or the index."
    ),
    "key": "The name of the result, which was its `key_added`.",
    "key_added": "The name of the result.",
    "layer": "Read the genes from this layer instead of `X`.",
    "mask_var": "Use only these genes: a boolean array, or the name of such a column of `var`.",
    "n_clusters": "One of the stored numbers of clusters; None is the selected one.",
    "n_jobs": "The number of threads; None is every core. The result does not depend on it.",
    "n_pcs": (
        "The number of leading columns of an `obsm` entry, or of principal components of the genes; or a dict of "
        "these by view."
    ),
    "n_top_genes": "Use only this many genes, those with the largest median absolute deviation on the log scale.",
    "preset": '`"paper"` is the configuration of Park and Zhao (2018); `"default"` is faster and more accurate.',
    "random_state": "The random seed.",
    "restrict_to": (
        'A column of `obs` and some of its categories: cluster only those cells. The default key then ends in `"_R"`.'
    ),
    "rng": "The seed or a generator, under scanpy's newer name for `random_state`.",
    "show": "Whether to show the figure, or else return its Axes; None follows scanpy's `autoshow`.",
    "store_graph": "Whether to write the consensus matrices to `obsp`. `get.consensus_matrix` works without them.",
    "unit": 'The plural word for the rows, such as `"samples"`, which plots, reasons and the report then use.',
    "view_weights": (
        "With several views, the weight of each one by name, instead of the learned weights. 0 omits a view."
    ),
    "use_rep": (
        '`"X"`, for the values as they are, a key of `obsm`, a modality, or a list of such views. '
        "The default is described in "
        ":ref:`what gets clustered <what-gets-clustered>`."
    ),
}
_ENTRY_PATTERN = re.compile(r"^(\S.*)(\n .*)+", re.MULTILINE)


def fill_parameter_docs[Documented: Callable](function: Documented) -> Documented:
    """Add the shared descriptions that a docstring omits, and sort its parameters in the order of the signature."""
    docstring = inspect.getdoc(function)
    if docstring is None:  # Under `python -OO`.
        return function
    introduction, heading, remainder = docstring.partition("Parameters\n----------\n")
    section, separator, later_sections = remainder.partition("\n\n")
    # One entry may describe several parameters, as in "truth, labels".
    matches = list(_ENTRY_PATTERN.finditer(section))
    entries_by_first_name = {match[1].split(", ")[0]: match[0] for match in matches}
    described_names = {name for match in matches for name in match[1].split(", ")}
    entries = []
    for name in inspect.signature(function).parameters:
        if name in entries_by_first_name:
            entries.append(entries_by_first_name[name])
        elif name not in described_names:
            entries.append(f"{name}\n{textwrap.indent(textwrap.fill(_SHARED_DESCRIPTIONS[name], 108), '    ')}")
    function.__doc__ = introduction + heading + "\n".join(entries) + separator + later_sections
    return function
