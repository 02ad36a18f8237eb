"""The kernels that any network needs. Matrices are flat arrays, row by row, of float32 or of float64."""

WORKLOAD = "bspmine.algorithms.neural.mlp.workload:training"
GPU = f"{__name__}.gpu"
