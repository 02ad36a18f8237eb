"""A plug-in's sketch gives the formulas of its programs. Each run's trace is held to them."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.errors import InputError, warn
from costmodel.files import FormatError
from costmodel.labels import superstep_counts
from costmodel.records import StoredCounts
from costmodel.sketch.entries import choices
from costmodel.sketch.file import Sketch, read_sketch
from costmodel.trace import Trace
from costmodel.trace_checks import miscounts, mismatches

UserCounts = Callable[[], Mapping[str, Any]]
"""The user's `counts`, with its arguments."""

_SHOWN_MISMATCHES = 3
_WORK_TOLERANCE = 0.5
"""A sketch is an estimate, so only an amount of work that is off by a factor of two is worth a warning."""


def check_sketched(path: Path, strategies: list[str]) -> None:
    """Refuse a plug-in that has a strategy which its sketch lacks."""
    sketched = read_sketch(path).strategies
    for name in strategies:
        if name not in sketched:
            raise InputError(f"{path}: has no strategy {name!r}, which the algorithm has; {choices(name, sketched)}")


def given_parameters(sketch: Sketch, by_default: StoredCounts, user_counts: UserCounts | None) -> StoredCounts:
    """Return the values that a job gives a sketch's parameters: by the user's `counts`, or else `by_default`."""
    if user_counts is None:
        scalars = [name for name, parameter in sketch.parameters.items() if not parameter.is_list]
        return {name: by_default[name] for name in scalars if name in by_default}
    given = user_counts()
    for name in given:
        if name not in sketch.parameters:
            raise InputError(
                f"{sketch.path}: has no parameter {name!r} for counts to set; {choices(name, sketch.parameters)}"
            )
    return {name: np.asarray(value, float).tolist() for name, value in given.items()}


def traced_counts(sketch: Sketch, strategy: str, trace: Trace, given: StoredCounts) -> StoredCounts:
    """Return the values of all the sketch's parameters in a run. One that is a label's supersteps is the trace's."""
    return sketch.counts(len(trace.ranks), {**superstep_counts(strategy, trace), **given})


def disagreement(sketch: Sketch, strategy: str, counts: StoredCounts, trace: Trace) -> str | None:
    """Return a sentence about the supersteps, the bytes or the work in which a trace differs from what is stated."""
    ranks = len(trace.ranks)
    sketched = sketch.strategies[strategy]
    wrong = mismatches(sketched.exact or sketched.program, {**counts, "p": ranks}, trace, is_partial=True)
    wrong += map(str, miscounts(sketched.program, counts, trace, _WORK_TOLERANCE))
    if not wrong:
        return None
    return f"{sketch.path}: at p = {ranks}, {strategy} does not give its trace: {'; '.join(wrong[:_SHOWN_MISMATCHES])}"


def true_counts(
    path: Path, strategy: str, trace: Trace, by_default: StoredCounts, user_counts: UserCounts | None
) -> StoredCounts:
    """Return a finished run's counts. A fault in them is only a warning, since the run must not be lost."""
    sketch = read_sketch(path)
    counts: StoredCounts = {}
    try:
        stated = traced_counts(sketch, strategy, trace, given_parameters(sketch, by_default, user_counts))
        counts = by_default | stated  # The parts of the formulas that `predict` infers have the default's symbols.
        problem = disagreement(sketch, strategy, stated, trace)
    except (InputError, FormatError) as error:
        problem = str(error)
    except Exception as error:
        problem = f"the algorithm's counts raised {error!r}, so this run cannot be compared"
    if problem:
        warn(problem)
    return counts
