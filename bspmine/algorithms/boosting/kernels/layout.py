"""The arrays that the kernels share. gpu/blocks.cu has the same numbers.

A row's gradient and hessian are whole numbers, so their sums are exact, and the same in any order and on any number of
ranks. A *cell* of a histogram has the sums of the rows in one bin of one attribute.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

ByteTable = Annotated[NDArray[np.uint8], "uint8[:, ::1]"]
Float32s = Annotated[NDArray[np.float32], "float32[::1]"]
Gradients = Annotated[NDArray[np.int32], "int32[:, :, ::1]"]
"""The shape is (outputs, rows, 2). A row that a tree does not learn from has zeros, and any other a hessian above 0."""
Histograms = Annotated[NDArray[np.int64], "int64[:, :, ::1]"]
"""The shape is (nodes, cells, `N_SUMS`). An attribute's cells are consecutive."""
OwnedHistograms = Annotated[NDArray[np.int64], "int64[:, :, :, ::1]"]
"""These are `Histograms` for each owner, which is a rank that searches some of the attributes."""
SplitsBySource = Annotated[NDArray[np.int64], "int64[:, :, ::1]"]
"""The shape is (ranks or threads, nodes, `SPLIT_WORDS`)."""

GRADIENT_ONE = 2.0**30
HESSIAN_ONE = 2.0**26
"""These whole numbers stand for the largest gradient, and for a hessian of 1 at the largest weight."""

GRADIENT, HESSIAN, COUNT = range(3)
N_SUMS = 3

MISSING_BIN = 0
MOST_CELLS = 256
"""An attribute has a bin for missing values, and up to 255 others."""

# The columns of a split.
GAIN = 0
"""This has the bits of a float64, which is 0 if there is no split. As integers, such bits sort as the floats do."""
ATTRIBUTE = 1
LAST_LEFT_BIN = 2
"""For a number, the bins up to this one go left. For a category it is -1."""
IS_SMOOTHED = 3
"""It is 1 if the children's values have the further L2 penalty of a split among many categories."""
LEFT_SUMS = 4
LEFT_BINS = LEFT_SUMS + N_SUMS
"""From here on, four words have a bit for each bin, which is set if the bin goes left."""
SPLIT_WORDS = LEFT_BINS + MOST_CELLS // 64

# A node of a growing tree has the columns of its best split, and then these.
SUMS = SPLIT_WORDS
LEFT = SUMS + N_SUMS
"""This is the left child, or 0 until the node is expanded. The right child is the next node."""
DEPTH = LEFT + 1
SLOT = DEPTH + 1
"""This is the place of the node's histogram in the pool."""
NODE_WORDS = SLOT + 1

# The columns of a pair of siblings. The smaller one's histogram is summed, and the other's follows by subtraction.
SMALLER, LARGER = range(2)
NO_NODE = -1
"""The root is a `SMALLER` node that has this for its sibling."""

# The columns of a node's segment, which is where its rows are in a block's order.
START, STOP = range(2)
