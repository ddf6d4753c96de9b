"""From input matrices to coordinates, and from coordinates to the views that kernels are built on."""
