"""Cell type annotation, from lists of marker genes (`marker_model`) or from a labeled `reference`."""
