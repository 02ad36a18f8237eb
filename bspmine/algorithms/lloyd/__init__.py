"""Lloyd's algorithm for k-means. The clustering family uses it, and so do RBF networks for their centres.

`start` draws the first centres, and `iteration` has the steps of the loop. Those call `nearest` to assign rows to
centres, and `sums` to average the clusters. Every result has the same bits at any rank count and on any device.
The package `sparse` has the same steps for sparse rows.
"""

WORKLOAD = "bspmine.algorithms.lloyd.workload:clustering_jobs"
"""The sample jobs by which calibration times this package's kernels."""
