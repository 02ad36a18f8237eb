"""Lloyd's algorithm on sparse rows. The centres are dense, and the rows are never expanded.

The loop is that of dense rows, with the kernels that `kernels.SPARSE_KERNELS` lists. An *entry* is a stored value of a
row. `distances` defines how far a row is from a centre, `nearest` assigns the rows, `sums` moves them between the
clusters' exact sums, and `start` draws the first centres. A job imports this package only if its table is sparse.
"""

WORKLOAD = "bspmine.algorithms.lloyd.sparse.workload:sparse_clustering_jobs"
"""The sample jobs by which calibration times this package's kernels."""
