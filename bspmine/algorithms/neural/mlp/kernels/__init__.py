"""The perceptron's kernels."""

GPU = f"{__name__}.gpu"
