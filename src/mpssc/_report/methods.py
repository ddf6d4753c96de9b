"""The methods text, from the recorded parameters."""

from importlib.metadata import version

import numpy as np
from anndata import AnnData

from .._evaluation.classification import MIN_STABILITY
from .._labeling.names import DEFAULT_UNIT
from .._readers.leiden import read_leiden_run
from .._storage.cluster import StoredClustering
from .._storage.consensus_storage import StoredConsensus, StoredRuns
from .._storage.domains import StoredDomains
from .._storage.history import iter_label_states, read_edits
from .._storage.ownership import get_result_keys, list_result_slots
from .._storage.provenance import find_annotation
from .._storage.result import StoredPartitions, StoredResult
from .._tree.gap_test import GAP_TEST_ALPHA
from .._tree.valley import MAX_VALLEY_RATIO, MIN_CONTINUUM_RATIO
from .context import ReportContext

_ABUNDANCE_MODELS = {
    "beta-binomial": "beta-binomial regression (Williams, 1982) with a shared prior on the dispersions",
    "arcsine": "a linear model of its arcsine square root with moderated variances (Phipson et al., 2022)",
}


def write_methods_text(context: ReportContext, *, has_markers: bool) -> list[str]:
    """Return paragraphs that can be copied into a paper."""
    versions = ", ".join(f"{package} {version(package)}" for package in ("mpssc", "scanpy", "anndata", "numpy"))
    paragraphs = [
        _describe_clustering(context) + _describe_annotation(context),
        _describe_assessment(context, has_markers=has_markers),
        _describe_abundance(context),
        f"This report was made with {versions}.",
    ]
    return [paragraph for paragraph in paragraphs if paragraph]


def _describe_input(result: StoredResult) -> str:
    spec = result.input_spec
    text = str(spec)
    if spec and spec.fixed_weights:
        return f"{text}, weighted {' to '.join(f'{weight:g}' for weight in spec.fixed_weights.values())}"
    return text


def _describe_clustering(context: ReportContext) -> str:
    subject = f"The {np.count_nonzero(context.groups.codes >= 0):,} labelled {context.unit}"
    source = context.source_result
    if source is None:
        return f"{subject} {_describe_external_labels(context.adata, context.groupby)}"
    method = f"clustered {_describe_method(source)}, which gave {source.record.recommended_n_clusters} clusters."
    if any(
        name.startswith(source.keys.get_corrected_key()) for name in get_result_keys(context.adata, source.key)["obsm"]
    ):
        method += " Batch shifts were estimated from mutual nearest neighbors (Haghverdi et al., 2018)."
    if isinstance(source, StoredRuns) and len(source.record.stored_n_clusters) > 1:
        method += f" {source.record.reason}"
    level = next((level for level, column in source.level_columns.items() if column == context.groupby), None)
    if level is None and not find_annotation(context.adata, context.groupby):
        origin = f"which agree with those of {context.unit} {method}"
        return f"{subject} have the labels in the column {context.groupby}, {origin}"

    text = f"{subject} were {method}"
    edits = read_edits(source)
    actions = [edit.action for edit in edits]
    if level and any(state.has_moved_cells for state in iter_label_states(source, edits, level)):
        actions.append("regrouped by hand")
    if actions:
        text += f" The clusters were then edited: {'; '.join(actions)}."
    if level not in (None, "default"):
        text += f" This report shows the {level} level of the tree."
    return text


def _describe_external_labels(adata: AnnData, groupby: str) -> str:
    run = read_leiden_run(adata, groupby, None, list_result_slots(adata))
    if run is None:
        return f"have the labels in the column {groupby}, whose origin was not recorded."
    name, n_pcs, _ = run.graph.representation
    components = f"{n_pcs} components of " if n_pcs else ""
    return (
        f"were clustered by the Leiden algorithm at resolution {run.resolution:g}, on the graph of "
        f"{run.graph.n_neighbors} neighbours in {components}{name or 'a PCA'} ({run.graph.metric} metric)."
    )


def _describe_method(source: StoredPartitions) -> str:
    params = source.record.params
    seed = f"seed {params.random_state}"
    if isinstance(source, StoredClustering):
        weights = source.record.weights
        weighting = " on axes weighted by their predictability from the others" if source.settings.weigh_axes else ""
        return (
            f"in {_describe_input(source)}, with {weights['n_dims'].max()} components, by multi-kernel sparse spectral "
            f"clustering (Park and Zhao, 2018; the {params.preset} preset of mpssc, with {len(weights)} "
            f"{source.settings.kernels} kernels{weighting}; {seed})"
        )
    if isinstance(source, StoredDomains):
        values = "the logarithms of the genes" if params.from_genes else _describe_input(source)
        scales = source.record.scales["weight"]
        weights = ", ".join(f"{weight:.2f} for {n_neighbors}" for n_neighbors, weight in scales.items())
        return (
            f"into tissue domains in {values}, smoothed over spatial neighbours (with learned weights of {weights} "
            f"neighbours), by the consensus of {params.n_resamples} resamples of a Gaussian mixture and a Potts prior "
            f"({seed})"
        )
    if isinstance(source, StoredConsensus):
        return (
            f"in {_describe_input(source)} by the consensus of {params.n_resamples} resamples (Monti et al., 2003; "
            f"{params.method}; {seed})"
        )
    values = " of the square roots of the intensities" if params.unlog else ""
    genes = "" if params.genes is None else f", on {len(params.genes):,} genes"
    return f"by the best of {params.n_runs} non-negative factorisations{values}{genes} (Brunet et al., 2004; {seed})"


def _describe_annotation(context: ReportContext) -> str:
    annotation = find_annotation(context.adata, context.groupby)
    if annotation is None:
        return ""
    supporting_markers = annotation.record.summary.query("size > 0 and supporting != ''")["supporting"]
    lists = "; ".join(f"{name}: {genes}" for name, genes in supporting_markers.items())
    return (
        f" {context.unit.capitalize()} were named by the ranks of marker genes among all genes, in each branch of "
        f"the tree ({lists})."
    )


def _describe_assessment(context: ReportContext, *, has_markers: bool) -> str:
    doublets = "resembled doublets of two others, " if context.unit == DEFAULT_UNIT else ""
    text = (
        f"On {context.assessment.record.summary['size'].sum():,} {context.unit}, each cluster was tested against up "
        f"to three that it touches, and searched for a split within it, in {_describe_input(context.assessment)}. "
        "Two groups were called distinct if, on their linear discriminant with each point left out of its own fit, a "
        f"window between them had significantly less than {MAX_VALLEY_RATIO} of the density of the lower peak "
        f"(binomial test, adjusted p < {GAP_TEST_ALPHA}), and no dense path joined them. A cluster that was distinct "
        "from all those was called a population, one with a density significantly above "
        f"{MIN_CONTINUUM_RATIO} of the lower peak all the way to a neighbour a state, and any other unresolved, unless "
        f"it was doubtful: it {doublets}"
        "had low depth or a high mitochondrial share without a gene of its own, had no markers, came from one "
        f"batch, or had a stability below {MIN_STABILITY}, as far as the data allowed each to be checked."
    )
    if context.stability:
        text += (
            " Stability is a cluster's mean Jaccard index with its best match (Hennig, 2007) in these runs: "
            f"{context.stability.record.method}."
        )
    if has_markers:
        text += (
            " Markers had a significantly higher share of the counts than in a neighbouring cluster, and were ranked"
            " by Cohen's d of log-normalised expression."
        )
    return text


def _describe_abundance(context: ReportContext) -> str:
    if not context.abundance:
        return ""
    record = context.abundance.record
    params = record.params
    adjustment = f" and adjusted for {' and '.join(params.covariates)}" if params.covariates else ""
    comparison = f"compared between the levels of {params.condition_key}, with {params.reference} as the reference"
    if params.is_trend:
        comparison = f"tested for a trend with {params.condition_key}"
    subjects = f" The unit of replication was the {params.subject_key}." if params.subject_key else ""
    return (
        f"The share of each cluster and branch in each of {record.shares['sample'].nunique()} samples "
        f"({params.sample_key}) was {comparison}{adjustment}, by {_ABUNDANCE_MODELS[params.model]}.{subjects} The "
        "p-values were adjusted together by the method of Benjamini and Hochberg."
    )
