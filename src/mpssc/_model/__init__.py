"""The MPSSC pipeline: build kernels, solve, build the tree, cut it and assign cells. Start at `fit`."""
