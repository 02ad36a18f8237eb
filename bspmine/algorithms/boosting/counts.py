"""The counts on which the cost of boosting depends, by their symbols, and their true values in a run."""

import math

import numpy as np

from bspmine.algorithms.boosting.ensemble import BoostedTrees
from bspmine.algorithms.boosting.kernels.histograms import PANEL_ATTRIBUTES
from bspmine.algorithms.boosting.model import BoostedModel
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.data.tables.table import Table
from bspmine.preprocessing.dense_counts import totals_by_rank
from costmodel.records import StoredCounts
from costmodel.trace import Trace

MEANINGS = {
    "n": "rows",
    "n_s": "rows of the sample that chooses the bins",
    "a": "attributes",
    "c": "cells of a node's histogram",
    "c_o": "cells of an owner's part of it",
    "c_s": "the most cells that a rank searches",
    "c_c": "the most cells of categories that a rank searches",
    "k": "outputs",
    "R": "rounds",
    "D": "batches in which rows are divided",
    "S": "batches in which nodes are searched",
    "P": "histograms that are summed",
    "U": "times that a row is added to a histogram",
    "V": "times that a row is moved to a child",
    "V_o": "times that a row is marked by the rank whose attributes are tested most",
    "E": "steps of a row down all trees of the model",
    "N": "nodes of the model",
    "z": "1 if every rank gets whole histograms, and otherwise 0",
    "b": "blocks of rows on a rank",
    "b_s": "supersteps in which the sample is exchanged",
    "B": "bytes of a rank's budget",
    "F": "the fraction of a rank's blocks that are in scratch files",
}


def true_counts(
    strategy: str, trace: Trace, table: Table, settings: BoostingSettings, model: BoostedModel
) -> StoredCounts:
    """Return the values that the counts had in a finished run. "shares" is each rank's fraction of the rows."""
    n_attributes, n_cells, owner_cells, is_whole, n_blocks, spilled_fraction = trace.most("shape")
    n_divisions, n_searches, n_pairs = trace.most("growth")
    searched_cells, category_cells = trace.most("searched")
    sample_rows, sample_rounds = trace.most("sample")

    def by_rank(kernel: str) -> list[float]:
        return [totals.units.get("rows", 0) for totals in totals_by_rank(trace, kernel)]

    if strategy == "rows":
        n_summed = sum(by_rank("sum_histograms")) / math.ceil(n_attributes / PANEL_ATTRIBUTES)
        n_moved = sum(by_rank("move_marked_rows"))
    else:
        most_attributes = math.ceil(n_attributes / len(trace.ranks))
        n_summed = max(by_rank("sum_histograms")) / math.ceil(most_attributes / PANEL_ATTRIBUTES)
        n_moved = max(by_rank("move_marked_rows"))
    return {
        "n": table.rows,
        "n_s": sample_rows,
        "a": n_attributes,
        "c": n_cells,
        "c_o": owner_cells,
        "c_s": searched_cells,
        "c_c": category_cells,
        "k": len(model.initial),
        "R": len(model.history) - 1,
        "D": n_divisions,
        "S": n_searches,
        "P": n_pairs,
        "U": n_summed / table.rows,
        "V": n_moved / table.rows,
        "V_o": max(by_rank("mark_left_rows")) / table.rows,
        "E": _mean_steps(model.trees),
        "N": len(model.trees.attribute),
        "z": int(is_whole),
        "b": n_blocks,
        "b_s": sample_rounds,
        "F": spilled_fraction,
        "shares": (np.diff(table.bounds) / table.rows).tolist(),
    }


def _mean_steps(trees: BoostedTrees) -> float:
    """Return the inner nodes that a training row passes, on average, in all trees together."""
    root_rows = np.repeat(trees.rows[trees.roots[:-1]], trees.n_nodes)
    is_inner = trees.attribute >= 0
    return float((trees.rows[is_inner] / root_rows[is_inner]).sum())
