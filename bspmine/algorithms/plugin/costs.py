"""A plug-in's sketch gives the formulas of its programs. Each run's trace is held to them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.costing import Cost
from bspmine.errors import InputError, warn
from costmodel.files import FormatError
from costmodel.program import Sequence
from costmodel.records import StoredCounts
from costmodel.sketch.entries import choices
from costmodel.sketch.file import Sketch, definitions, read_sketch
from costmodel.trace import Trace
from costmodel.trace_checks import mismatches

_SHOWN_MISMATCHES = 3


def check_sketched(path: Path, strategies: list[str]) -> None:
    """Refuse a plug-in that has a strategy which its sketch lacks."""
    sketched = read_sketch(path).strategies
    for name in strategies:
        if name not in sketched:
            raise InputError(f"{path}: has no strategy {name!r}, which the algorithm has; {choices(name, sketched)}")


def cost(path: Path, strategy: str) -> Cost:
    """Return the formulas of one of the sketch's strategies."""
    sketch = read_sketch(path)
    growing = {sketch.size or ""}
    for symbol, definition in definitions(sketch.parameters).items():
        if any(used.name in growing for used in definition.free_symbols):
            growing.add(symbol.name)
    sketched = sketch.strategies[strategy]
    return Cost(sketched.program, Sequence(), sketched.memory, sketch.meanings, frozenset(growing))


def counts_of(sketch: Sketch, given: Mapping[str, Any], ranks: int) -> StoredCounts:
    """Return the values of all the sketch's parameters. `given` is what the user's `counts` returned."""
    for name in given:
        if name not in sketch.parameters:
            raise InputError(
                f"{sketch.path}: has no parameter {name!r} for counts to set; {choices(name, sketch.parameters)}"
            )
    return sketch.counts(ranks, {name: np.asarray(value, float).tolist() for name, value in given.items()})


def disagreement(sketch: Sketch, strategy: str, counts: StoredCounts, trace: Trace) -> str | None:
    """Return a sentence about the labels whose supersteps or bytes differ from the formula, if any do."""
    ranks = len(trace.ranks)
    wrong = mismatches(sketch.strategies[strategy].program, {**counts, "p": ranks}, trace)
    if not wrong:
        return None
    return f"{sketch.path}: at p = {ranks}, {strategy} does not give its trace: {'; '.join(wrong[:_SHOWN_MISMATCHES])}"


def true_counts(path: Path, strategy: str, trace: Trace, user_counts: Callable[[], Mapping[str, Any]]) -> StoredCounts:
    """Return a finished run's counts. A fault in them is only a warning, since the run must not be lost."""
    sketch = read_sketch(path)
    ranks = len(trace.ranks)
    counts: StoredCounts = {}
    try:
        counts = counts_of(sketch, user_counts(), ranks)
        problem = disagreement(sketch, strategy, counts, trace)
    except (InputError, FormatError) as error:
        problem = str(error)
    except Exception as error:
        problem = f"the algorithm's counts raised {error!r}, so this run cannot be compared"
    if problem:
        warn(problem)
    return counts
