"""The map of the cells: data for the page's script, and a PNG for browsers that run no scripts.

Positions are in [0, 1], with y increasing downward.
"""

import io
import math
import unicodedata
import zlib
from base64 import b64encode
from typing import Any

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from .._labeling.labeling import Groups
from .._labeling.palette import fill_missing_colors
from .._numerics.labels import group_indices_by_label, relabel_consecutively
from .._numerics.nearest import find_nearest_neighbors
from .._preprocessing.projection import compute_principal_coordinates
from .._readers.columns import MAX_GROUPS, read_groups
from .._readers.input import locate_input_or_default, read_input
from .._readers.selection import CellSelection
from .._readers.tissue import read_positions, read_sections
from .._storage.cluster import StoredClustering
from .._storage.domains import StoredDomains
from .._storage.label_columns import read_colors
from .._storage.ownership import list_result_slots
from ..pl._colors import MISSING_COLOR, derive_level_colors
from ..pl._sampling import sample_stratified
from .context import ReportContext
from .genes import ReportMarkers

_MAX_PLOTTED_CELLS = 20_000
_MARGIN = 0.04
_N_EXPRESSION_LEVELS = 15
_MAX_LABEL_EMS = 12  # Longer names are truncated, on the map only.
_N_LABEL_CANDIDATES = 120
_EMBEDDING_NAMES = {"X_umap": "UMAP", "umap": "UMAP", "X_tsne": "t-SNE", "tsne": "t-SNE"}


def build_cell_map(context: ReportContext, markers: ReportMarkers | None) -> dict[str, Any]:
    """Return the template's values: a sample of the cells, and one layer per coloring, starting with `groupby`."""
    rows = sample_stratified(context.sample_codes + 1, _MAX_PLOTTED_CELLS, min_per_label=100)
    embedding_name, points = _get_positions(context, rows)
    columns = [context.groupby, *context.other_levels, *context.annotations]
    if context.batch_key and context.adata.obs[context.batch_key].nunique() <= MAX_GROUPS:
        columns.append(context.batch_key)
    draw_order = np.random.default_rng(0).permutation(len(rows))  # Otherwise the last batch would cover the others.
    layers = [_build_layer(context, column, rows, points, draw_order) for column in dict.fromkeys(columns)]
    gene_values = markers.load_map_values(rows) if markers else {}
    cell_colors = np.array([*layers[0]["colors"], MISSING_COLOR])[context.sample_codes[rows]]
    return {
        "name": embedding_name,
        "count": len(rows),
        "image": _render_png(points[draw_order], cell_colors[draw_order]),
        "layers": layers,
        "data": {
            "points": _encode_array(points[draw_order] * 65535, "<u2"),
            "layers": [{"colors": layer["colors"], "codes": layer["codes"]} for layer in layers],
            "genes": [
                [gene, _encode_array(_quantize_expression(values[draw_order]), "u1")]
                for gene, values in gene_values.items()
            ],
        },
    }


def _build_layer(
    context: ReportContext, column: str, rows: np.ndarray, points: np.ndarray, draw_order: np.ndarray
) -> dict[str, Any]:
    groups = read_groups(context.adata, column)
    codes = groups.codes[context.sample_rows[rows]]
    is_batch = column == context.batch_key and column != context.groupby
    font_size, labels = _position_labels(points, codes, [] if is_batch else groups.names)
    return {
        "column": column,
        "names": groups.names,
        "is_batch": is_batch,
        "font_size": font_size,
        "labels": labels,
        "colors": _get_hex_colors(context, column, groups),
        "codes": _encode_array(codes[draw_order] + 1, "<u2"),
    }


def _get_hex_colors(context: ReportContext, column: str, groups: Groups) -> list[str]:
    """Return the colors of `groups`. The conversion to hex keeps arbitrary strings in `uns` out of the page."""
    if column in context.other_levels:
        return derive_level_colors(groups, context.groups, _get_hex_colors(context, context.groupby, context.groups))
    return [to_hex(color) for color in fill_missing_colors(read_colors(context.sample, column), groups.names)]


def _get_positions(context: ReportContext, rows: np.ndarray) -> tuple[str, np.ndarray]:
    """Return the name of the embedding, and the positions (n_rows, 2) of `rows` of the sample."""
    sample = context.sample
    names_by_key = dict(_EMBEDDING_NAMES)
    if isinstance(context.source_result, StoredClustering):
        names_by_key[context.source_result.tsne_key] = "t-SNE"
    source = context.source_result
    if isinstance(source, StoredDomains) and source.record.params.spatial_key in sample.obsm:
        params = source.record.params
        library_key = params.library_key if params.library_key in sample.obs else None
        positions = read_positions(sample, params.spatial_key)[rows, :2]
        return "their positions in the tissue", _arrange_sections(positions, read_sections(sample, library_key)[rows])
    if key := next((key for key in names_by_key if key in sample.obsm), None):
        name = names_by_key[key]
        points = np.asarray(sample.obsm[key])[rows]
    else:
        name = "the first two principal components"
        cells = CellSelection(sample.obs_names[rows], rows)
        spec = locate_input_or_default(sample, cells, list_result_slots(sample), context.assessment.input_spec)
        *_, matrix = read_input(sample, cells, spec).compute_coordinates().values()
        points = compute_principal_coordinates(matrix)
    points = np.column_stack([points[:, :2], np.zeros(len(points))])[:, :2]  # One column is drawn as a line.
    points = np.nan_to_num(points) * [1, -1]
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-30)
    return name, _MARGIN + (1 - 2 * _MARGIN) * points


def _arrange_sections(positions: np.ndarray, sections: np.ndarray) -> np.ndarray:
    """Give each section a cell of a square grid. Unlike an embedding, it keeps its aspect ratio."""
    section_rows = group_indices_by_label(relabel_consecutively(sections))
    n_columns = math.ceil(math.sqrt(len(section_rows)))
    points = np.empty_like(positions)
    for index, rows in enumerate(section_rows):
        centered = positions[rows] - (positions[rows].min(axis=0) + positions[rows].max(axis=0)) / 2
        center = np.array([index % n_columns, index // n_columns]) + 0.5
        points[rows] = center + (1 - 2 * _MARGIN) * centered / (np.ptp(centered, axis=0).max() or 1)
    points[:, 1] += (n_columns - math.ceil(len(section_rows) / n_columns)) / 2
    return points / n_columns


def _position_labels(points: np.ndarray, codes: np.ndarray, names: list[str]) -> tuple[float, list[dict[str, Any]]]:
    """Put each name near its cluster's densest point, without overlaps. Return the font size and boxes, in percent."""
    font_size = float(np.clip(0.09 * max(len(names), 1) ** -0.35, 0.021, 0.03))
    # The candidate offsets form a spiral with the golden angle.
    steps = np.arange(_N_LABEL_CANDIDATES)
    offsets = font_size * 0.6 * np.sqrt(steps)[:, None] * np.c_[np.sin(2.4 * steps), np.cos(2.4 * steps)]
    boxes = np.empty((0, 4))  # The center and the half size of each positioned label.
    labels = []
    sizes = np.bincount(codes + 1, minlength=len(names) + 1)[1 : len(names) + 1]
    for code in np.argsort(-sizes, kind="stable"):
        if sizes[code] == 0:
            continue
        cluster_points = points[codes == code][:: sizes[code] // 300 + 1]
        _, squared_distances = find_nearest_neighbors(cluster_points, cluster_points, len(cluster_points) // 4 + 1)
        mode = cluster_points[squared_distances.sum(axis=1).argmin()]
        half_size = font_size * np.array([min(_estimate_ems(names[code]), _MAX_LABEL_EMS) + 0.3, 1.25]) / 2
        candidates = np.clip(mode + offsets, half_size, 1 - half_size)
        is_free = (np.abs(candidates[:, None] - boxes[:, :2]) > half_size + boxes[:, 2:]).any(axis=2).all(axis=1)
        center = candidates[is_free.argmax()]
        if is_free.any():
            boxes = np.vstack([boxes, np.r_[center, half_size]])
        labels.append(
            {
                "code": int(code),
                "is_visible": is_free.any(),  # Otherwise the label is shown only while its cluster is selected.
                "is_displaced": (abs(center - mode) > half_size).any(),
                "corner": 100 * (center - half_size),
                "width": 200 * half_size[0],
                "line": 100 * np.r_[mode, center],
            }
        )
    return 100 * font_size, labels


def _estimate_ems(text: str) -> float:
    return sum(1.05 if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw" else 0.72 for letter in text)


def _quantize_expression(values: np.ndarray) -> np.ndarray:
    """Map the minimum to 0, and the 98th percentile of the higher values to _N_EXPRESSION_LEVELS."""
    values = values - values.min()
    max_value = np.quantile(values[values > 0], 0.98) if values.any() else 1
    return np.ceil(_N_EXPRESSION_LEVELS * np.minimum(values / max_value, 1))


def _encode_array(values: np.ndarray, dtype: str) -> str:
    return b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()


def _render_png(points: np.ndarray, colors: np.ndarray) -> str:
    figure = Figure((6, 6))
    ax = figure.add_axes((0, 0, 1, 1), xlim=(0, 1), ylim=(1, 0))
    ax.scatter(points[:, 0], points[:, 1], s=np.clip(30_000 / len(points), 2.5, 60), c=colors, linewidths=0)
    ax.set_axis_off()
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150, transparent=True, bbox_inches=figure.bbox_inches)
    return b64encode(buffer.getvalue()).decode()
