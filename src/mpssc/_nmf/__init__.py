"""Non-negative matrix factorization: the rank `survey` of `tl.nmf`, and the consensus `programs` of `tl.programs`."""
