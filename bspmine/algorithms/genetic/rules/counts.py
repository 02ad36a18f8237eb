"""The symbols that the cost of rule learning depends on, and their true values in a finished run."""

import numpy as np

from bspmine.algorithms.genetic import counts
from bspmine.algorithms.genetic.kernels.bitmaps import WORD_BYTES
from bspmine.algorithms.genetic.kernels.conditions import CONDITION_WORDS
from bspmine.algorithms.genetic.rules.model import RuleList
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.data.tables.table import Table
from costmodel.records import StoredCounts
from costmodel.trace import LabelTotals, Trace

MEANINGS = counts.MEANINGS | {
    "n": "rows",
    "n_t": "rows that are trained on",
    "a": "attributes",
    "c": "classes",
    "R": "the most rules in a list",
    "B": "bitmaps, one for each code of each attribute",
    "A": "ANDs of bitmaps for each list, once shared prefixes are merged",
    "C": "ORs and counts of bitmaps for each list, likewise",
    "F": "bitmaps that are read for each list, likewise",
    "X_p": "the most words of pieces' bitmaps that a rank sends or receives, summed over generations",
    "X_m": "the most words of pieces' bitmaps that a rank makes, summed over generations",
    "X_h": "the most bitmaps of pieces that a rank holds at a time",
    "Q": "lists that are scored at a time",
    "F_r": "bytes that the busiest rank reads from its scratch files",
    "F_w": "bytes that the busiest rank writes to its scratch files",
}

GROWING = frozenset(["n", "n_t", "X_p", "X_m", "F_r", "F_w"])
"""The symbols that grow in step with the rows."""

_MATCHING_UNITS = ("anded", "counted", "read")


def true_counts(trace: Trace, table: Table, settings: RuleListSettings, model: RuleList) -> StoredCounts:
    """Return the values that the symbols had in a run."""
    n_rules = settings.n_rules_for(len(model.classes))
    n_words = n_rules * settings.max_conditions * CONDITION_WORDS
    busiest = max(matching_ranks(trace), key=lambda totals: _total([totals], "count_matches", *_MATCHING_UNITS))
    return counts.search_counts(settings, n_words, len(model.history) - 1) | {
        "n": table.rows,
        "n_t": sum(sum(rule.counts) for rule in model.rules),
        "a": len(table.attributes),
        "c": len(model.classes),
        "R": n_rules,
        **steps_per_list([busiest], n_words),
        "B": sum(trace.most("bitmaps")),
        "X_p": max((totals.h_bytes for totals in trace.by_label().get("pieces", [])), default=0) // WORD_BYTES,
        "X_h": max(trace.most("held pieces"), default=0),
        "X_m": max(trace.work("match_pieces", "words")),
        "Q": trace.ranks[0].notes["blocks"][0],
        "F_r": max(trace.work("read_scratch", "bytes")),
        "F_w": max(trace.work("write_scratch", "bytes")),
        "shares": (np.diff(table.bounds) / table.rows).tolist(),
    }


def matching_ranks(trace: Trace) -> list[LabelTotals]:
    """Return each rank's totals under the label that plans the most lists. That is the search's, if there was one."""
    return max(trace.by_label().values(), key=lambda ranks: _total(ranks, "plan_matching", "words"))


def _total(ranks: list[LabelTotals], kernel: str, *units: str) -> float:
    return sum(totals.kernels[kernel].units[unit] for totals in ranks if kernel in totals.kernels for unit in units)


def steps_per_list(ranks: list[LabelTotals], n_words: int) -> StoredCounts:
    """Return A, C and F of these ranks together.

    Planning counts only the sum of A and C. Matching counts all three, but multiplied by the words of a bitmap.
    """
    anded, counted, read = (_total(ranks, "count_matches", unit) for unit in _MATCHING_UNITS)
    n_lists = _total(ranks, "plan_matching", "words") / n_words
    scale = _total(ranks, "plan_matching", "steps") / n_lists / (anded + counted or 1)
    return {"A": scale * anded, "C": scale * counted, "F": scale * read}
