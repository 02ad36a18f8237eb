"""The RBF network's kernels.

A row x is *lifted* to (x, |x|², 1), and a neuron to the column s·(2c, −1, −|c|²). One matrix product then gives all
exponents −s |x − c|², and one more gives all that the gradients of the centres and the widths need.
"""

WORKLOAD = "bspmine.algorithms.neural.rbf.workload:training"
GPU = f"{__name__}.gpu"
