"""The kernels of tree growing: arrays in, arrays out.

An attribute list has a word for each row: key << 32 | row << 1 | class, in rising order of the attribute. A number's
key is a position in the sorted list, which equal values share, and a category's is its code. The class is there
only if there are two.

A set of rows is summed up in whole numbers: their count, and then each class's weight, or for regression their
weight and their weighted target. Targets and fractional weights become whole numbers as they are looked up, in the
frame of their node; see `frames`.
"""

WORKLOAD = "bspmine.algorithms.trees.workload:growing"
GPU = f"{__name__}.gpu.lists"
