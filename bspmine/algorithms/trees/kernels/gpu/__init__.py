"""The GPU forms of the tree kernels. Each gives the result and the work counts of its CPU form."""
