"""Step 1 of MPSSC: dense and anchor kernels, and the neighbor graph."""
