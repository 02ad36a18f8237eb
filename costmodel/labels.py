"""The names under which an inferred sketch and a run's record both count the supersteps of a label.

A rank that writes a run's record uses this, so it loads no sympy.
"""

import re
from collections import Counter

from costmodel.trace import Trace

MOST_NUMBERED = 8
"""More labels than this that differ only in a number are taken as one label of a loop."""


def pattern_of(label: str) -> str:
    """Return a label with a loop's index in the place of each number.

    >>> pattern_of("iteration 17")
    'iteration {i}'
    """
    return re.sub(r"\d+", "{i}", label)


def parameter_for(strategy: str, label: str) -> str:
    """Return the name of the parameter that is the number of a label's supersteps.

    >>> parameter_for("by-rows", "class sums")
    'T_by_rows_class_sums'
    """
    return "_".join(["T", *re.findall(r"[A-Za-z0-9]+", f"{strategy} {label}")])


def supersteps_by_label(trace: Trace) -> dict[str, int]:
    """Return the number of supersteps of each label of the algorithm that has an exchange."""
    by_label = {label: max(totals.supersteps for totals in by_rank) for label, by_rank in trace.by_label().items()}
    return {label: supersteps for label, supersteps in by_label.items() if supersteps}


def supersteps_by_pattern(trace: Trace) -> Counter[str]:
    """Return the same, with all labels that differ only in a number added up."""
    by_pattern: Counter[str] = Counter()
    for label, supersteps in supersteps_by_label(trace).items():
        by_pattern[pattern_of(label)] += supersteps
    return by_pattern


def superstep_counts(strategy: str, trace: Trace) -> dict[str, int]:
    """Return the true value of each parameter that `parameter_for` may have named."""
    by_label = supersteps_by_label(trace)
    n_labels = Counter(map(pattern_of, by_label))
    single = {label: count for label, count in by_label.items() if n_labels[pattern_of(label)] <= MOST_NUMBERED}
    counts: dict[str, int] = {}
    for label, supersteps in (single | supersteps_by_pattern(trace)).items():
        counts.setdefault(parameter_for(strategy, label), supersteps)
    return counts
