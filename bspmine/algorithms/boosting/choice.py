"""What "auto" weighs for boosting: the leading terms of a tree under `rows` and under `attributes`."""

import math

from bspmine.algorithms.boosting.footprint import CELL_BYTES, bytes_of_row
from bspmine.algorithms.boosting.kernels.binning import MOST_GROUPS
from bspmine.algorithms.boosting.problem import sums_whole_histograms
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms

_SMALLER_FRACTION = 0.3
"""About so many of a node's rows go to its smaller child."""
_HISTOGRAMS_PER_LEAF = 1.6
"""Some of the nodes that are expanded do not end up in the tree."""
_BATCHES_PER_LEVEL = 2
"""A tree takes about so many batches for each level of a balanced tree with as many leaves."""


def choose(world: World, table: Table, settings: BoostingSettings) -> StrategyChoice:
    """There are n rows, a attributes with c cells in all, and p ranks."""
    p = world.size
    n = table.rows
    most_binned = MOST_GROUPS * settings.bins
    n_bins = [min(most_binned, len(column.categories or ())) or min(n, settings.bins) for column in table.attributes]
    a = sum(math.ceil(of_column / settings.bins) for of_column in n_bins)
    if p == 1:
        return "rows", "one rank has nothing to share"
    if sums_whole_histograms(p, a):
        return "rows", "there are more ranks than attributes"
    n_outputs = len(table.columns[-1].categories or [0])
    if n * bytes_of_row(math.ceil(a / p), n_outputs) > world.budget.bytes // 4:
        return "rows", "all rows may not fit in a rank's memory"

    c = a + sum(n_bins)
    n_leaves = settings.for_rows(n).max_leaves
    n_summed = _HISTOGRAMS_PER_LEAF * n_leaves
    depth = math.log2(n_leaves)
    n_batches = _BATCHES_PER_LEVEL * depth

    def growing(n_rows: float, fraction_of_attributes: float) -> LeadingTerms:
        terms = LeadingTerms(p)
        summed_rows = n_rows * (1 + _SMALLER_FRACTION * depth)
        values = summed_rows * a * fraction_of_attributes
        terms.work("sum_histograms", rows=summed_rows, values=values, cells=n_summed * c * fraction_of_attributes)
        terms.work("search_histograms", cells=2 * n_summed * c * math.ceil(a / p) / a, categories=0)
        terms.work("logistic_gradients", rows=n_rows)
        terms.work("move_marked_rows", rows=n_rows * depth)
        terms.work("add_leaf_values", rows=n_rows)
        return terms

    rows = growing(n / p, 1)
    rows.exchange("reduce_scatter", CELL_BYTES * c * n_summed / n_batches, n_batches)

    attributes = growing(n, math.ceil(a / p) / a)
    attributes.work("mark_left_rows", rows=n * depth / 2)  # One rank owns the attributes of many of a batch's rows.
    attributes.exchange("allreduce", n * depth / 8 / n_batches, n_batches)
    rows.work("mark_left_rows", rows=n * depth / p)
    return CandidateStrategies({"rows": rows, "attributes": attributes}, per="a tree")
