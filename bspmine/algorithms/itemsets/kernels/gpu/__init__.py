"""The GPU forms of Apriori's kernels. Each gives the result and the work counts of its CPU form.

Rows of a class take their bits in another order, which no count depends on.
"""
