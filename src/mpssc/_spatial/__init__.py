"""Tissue domains: `neighborhoods` at several scales are kernels, whose learned mixture smooths the `features`."""
