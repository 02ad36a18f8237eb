"""The total time of a sketch's program. A loop is costed for all of its rounds at once, as sweeps ask so often."""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np

from costmodel.expressions import Counts
from costmodel.profile import Profile
from costmodel.program import Concurrent, Program, Repeat, Sequence, Step, Superstep
from costmodel.sketch.rounds import Column, Rounds
from costmodel.timing import RankClass, Times, step_timer

_N_FIGURES = len(astuple(Times()))
_LARGEST = 1e200
"""Beyond this, a report's own sums and products could overflow."""

Timer = Callable[[Step], Times]


def total_times(program: Program, counts: Counts, profile: Profile, own: RankClass) -> Times:
    """Return the total of `predicted_times` for ranks that are all of one class. It may raise OverflowError."""
    timer = step_timer(profile, own.ranks, own)
    with np.errstate(over="ignore", invalid="ignore"):
        figures = _figures(program, Rounds({**counts, "p": own.ranks}), timer)[:, 0]
    if not (figures < _LARGEST).all():
        raise OverflowError
    supersteps, h_bytes, *seconds = figures.tolist()
    times = Times(round(supersteps), round(h_bytes), *seconds)
    times.waiting = times.w * profile.load_figure("imbalance", own.ranks)
    times.w += times.waiting
    return times


def _figures(program: Program, rounds: Rounds, timer: Timer) -> Column:
    """Return a row for each field of `Times`, and a column for each round."""
    figures = np.zeros((_N_FIGURES, rounds.size))
    if not rounds.size:
        return figures
    match program:
        case Superstep():
            for row, figure in zip(figures, vars(timer(_step(program, rounds))).values(), strict=True):
                row[:] = figure
        case Sequence(parts=parts):
            for part in parts:
                figures += _figures(part, rounds, timer)
        case Repeat(body, times, None):
            repeats = rounds.integers(times)
            running = np.flatnonzero(repeats > 0)
            figures[:, running] = repeats[running] * _figures(body, rounds.chosen(running), timer)
        case Repeat(body, times, index, first):
            inner, outer = rounds.looped(index.name, first, times)
            for row, figure in zip(figures, _figures(body, inner, timer), strict=True):
                row[:] = np.bincount(outer, figure, rounds.size)
        case Concurrent(groups=groups):
            paths = np.array([_in_groups(body, rounds.integers(ranks), rounds, timer) for ranks, body in groups])
            slowest = np.argmax([Times(*path).seconds for path in paths], axis=0)
            figures = paths[slowest, :, np.arange(rounds.size)].T
    return figures


def _in_groups(body: Program, ranks: Column, rounds: Rounds, timer: Timer) -> Column:
    """As `_figures`, where each round runs on its own number of `ranks`."""
    figures = np.zeros((_N_FIGURES, rounds.size))
    for n_ranks in np.unique(ranks).tolist():
        places = np.flatnonzero(ranks == n_ranks)
        own = Rounds({**rounds.counts, "p": int(n_ranks)}, len(places), rounds.chosen(places).indices)
        figures[:, places] = _figures(body, own, timer)
    return figures


def _step(superstep: Superstep, rounds: Rounds) -> Step:
    """Return a step that has a column in place of each amount, if there are many rounds."""
    if rounds.size == 1:
        return next(superstep.steps(rounds.counts_at(0), lambda step: 0))
    work = []
    for each in superstep.work:
        calls = rounds.integers(each.calls)
        if calls.any():
            work.append((each.kernel, {unit: rounds.floats(amount) for unit, amount in each.units.items()}, calls))
    collective = superstep.exchange.collective if superstep.exchange else None
    return Step(superstep.label, work, collective, rounds.counts["p"], rounds.integers(superstep.h_bytes))  # type: ignore[arg-type]
