"""Apriori's kernels: arrays in, arrays out.

From level 2 on an item is its place in the order of rising count, and an itemset lists its items in that
order. The *class* of an itemset is its first, rarest item. Items that are in at least an eighth of the
rows are *dense*; they come last.
"""

WORKLOAD = "bspmine.algorithms.itemsets.workload:mining"
GPU = f"{__name__}.gpu"
