"""The kernels of evolution: arrays in, arrays out.

A population is a table of int64 with a genome in each row. Real genes are the same bits as float64.

A value of an attribute has a code below 64: its range or its category, and last of all one for what is missing. A
condition is two words, an attribute and a mask with a bit for each code that meets it. A rule is a fixed number of
conditions in the order of their attributes, and a list's genome a fixed number of rules; an attribute of -1 marks the
unused ones, which come last.

An attribute has a bitmap for each code, of the rows whose code is at most that. A condition's rows are then the XOR of
the bitmaps at which its mask changes: two for a range, however wide. Rows are ordered by class, and each class begins a
new vector, so that counting bits counts classes.
"""

WORKLOAD = "bspmine.algorithms.genetic.workload:evolving"
GPU = f"{__name__}.gpu.matching"
