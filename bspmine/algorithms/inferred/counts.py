"""The values that a job gives the parameters of an inferred sketch. A rank that mines uses this, so it has no sympy."""

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from bspmine.algorithms.settings import Settings
from costmodel.labels import superstep_counts
from costmodel.records import StoredCounts
from costmodel.trace import Trace

_RESERVED = ("n", "m", "p", "P", "s", "u", "g", "G", "shares")
"""A formula or a run's record has its own use for these names."""


def options_of(settings: Settings) -> dict[str, Any]:
    """Return the options of a family's settings that bear on the cost, by their names."""
    return {entry.name: getattr(settings, entry.name) for entry in fields(settings) if entry.compare}


def job_counts(rows: int, data: Any, options: Mapping[str, Any]) -> StoredCounts:
    """Return the rows as n, a table's attributes or the baskets' items as m, and each option that is a number."""
    counts: StoredCounts = {"n": rows, "m": len(data.attributes if hasattr(data, "attributes") else data.names)}
    for name, value in options.items():
        if type(value) in (int, float) and 0 <= value < math.inf and name not in _RESERVED:
            counts[name] = value
    return counts


def run_counts(strategy: str, trace: Trace, data: Any, options: Mapping[str, Any]) -> StoredCounts:
    """Return the true counts of a finished run: the job's, its ranks as P, and the supersteps of each label."""
    return {**job_counts(data.rows, data, options), "P": len(trace.ranks), **superstep_counts(strategy, trace)}
