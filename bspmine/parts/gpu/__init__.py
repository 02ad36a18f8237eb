"""The GPU forms of the shared kernels."""
