"""The GPU forms of the kernels that match rules against rows."""
