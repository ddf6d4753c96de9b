"""The cluster tree: microclusters, the score that merges them, and the test of each split. Start at `builder`."""
