"""The kernels that every kind of network needs: picking a batch's rows, the loss, and the optimiser's step.

Matrices are flat arrays that hold their rows one after another. All floats of one call are float32, or all float64.
An array may be longer than the matrix that it holds, since buffers are made once for the largest batch.
"""

WORKLOAD = "bspmine.algorithms.neural.mlp.workload:training"
"""The jobs on which calibration times these kernels and the perceptron's."""
SPARSE_WORKLOAD = "bspmine.algorithms.neural.mlp.sparse_workload:training"
"""The jobs for the kernels that take sparse rows."""
GPU = f"{__name__}.gpu"
"""The module with the kernels' GPU forms."""
