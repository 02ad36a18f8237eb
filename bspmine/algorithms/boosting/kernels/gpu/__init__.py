"""The GPU forms of the kernels of boosting."""
