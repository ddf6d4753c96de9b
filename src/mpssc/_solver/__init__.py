"""Steps 2 and 3 of MPSSC: the sparse target matrix P̂, the kernel weights, and row fusion."""
