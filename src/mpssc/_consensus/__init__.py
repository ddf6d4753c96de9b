"""Consensus clustering: resampling, the base methods, and the statistics of the consensus. Start at `analysis`.

`runs` has the labels of each resample at one K, of shape (n_cells, n_runs), with -1 for the cells not sampled.
"""
