"""The perceptron's kernels: for one layer at a time in layers.py, and for a whole network at once in passes.py.

sparse_layer.py and sparse_passes.py have those whose inputs are sparse rows.
"""

GPU = f"{__name__}.gpu"
SPARSE_GPU = f"{__name__}.sparse_gpu"
"""The modules with the kernels' GPU forms."""
