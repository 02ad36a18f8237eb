"""Make the dry runs of a strategy about which nothing is known.

Its work may grow with any power of the rows. So the runs on one rank climb a *ladder* of samples, each four times the
last, for as long as the next will be quick. The top of the ladder and a few lower rungs are then run on more ranks.
"""

import copy
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from bspmine.algorithms.inferred.sample import PilotRows
from bspmine.errors import InputWarning
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.recorder import TraceRecorder
from bspmine.runtime.simulation import Simulation
from bspmine.runtime.start import start
from costmodel.labels import supersteps_by_pattern
from costmodel.sketching.observing import LoopOption, Observed, ObservedRun, Reading
from costmodel.trace import ALGORITHM, LabelTotals, Trace
from costmodel.words import plural

Mine = Callable[[World, int, Mapping[str, int]], Any]
"""A function that mines so many rows of the sample on all ranks, with some of the job's options changed."""

RUN_SECONDS = 0.3
"""The ladder climbs while its next run will take no more than about this much longer."""
SECONDS_TO_REPEAT = 4.0
"""Runs are timed a second time, which removes most noise, until a strategy's dry runs have taken so long."""

_LEAST_JUDGED_SECONDS = 0.04
"""The growth of shorter runs may be only noise, so it does not end the climb."""
_STEP = 4
_FEWEST_ROWS = 64
_LEAST_TOP_ROWS = 20_000
"""A smaller sample of larger data is repeated up to so many rows, on which even quick work can be timed."""
_SHORT_LOOP = 12
"""A loop whose length is an option makes at most so many iterations in a dry run."""
_LONG_LOOP = 5000
"""A shorter loop first climbs the ladder whole, as its option may be a limit that only the smallest samples reach."""
_MANY_SUPERSTEPS = 500
"""A strategy with more supersteps is run on two ranks at most, since a simulated rank takes 0.2 ms for each."""
_WIDE_RANKS = 16
_WIDE_SUPERSTEPS = 200
_WIDE_BYTES = 2**24
"""Only a strategy with at most `_WIDE_SUPERSTEPS`, and at most so much memory on a lower rung, gets those ranks."""


@dataclass(frozen=True)
class TrialRun(ObservedRun):
    """A dry run with its first rank's `result`, the most bytes that a rank allocated, and the `simulation` it had."""

    result: Any
    peak_bytes: int
    simulation: Simulation


class TrialRunner:
    """It makes the dry runs of one strategy, and none of them twice.

    Attributes
    ----------
    failures
        For each number of ranks on which the program has failed at every try, a clause that says how.
    """

    def __init__(self, mine: Mine, sample: PilotRows, options: Mapping[str, Any], budget: MemoryBudget) -> None:
        self.failures: dict[int, str] = {}
        self._mine = mine
        self._options = options
        self._budget = budget
        self._began = time.process_time()
        self._changes: dict[str, int] = {}
        self._loop: LoopOption | None = None
        self._finished: dict[tuple[object, ...], TrialRun] = {}

        self._ladder = [max(sample.data.rows, min(sample.all_rows, _LEAST_TOP_ROWS))]
        while self._ladder[0] >= _STEP * _FEWEST_ROWS:
            self._ladder.insert(0, self._ladder[0] // _STEP)
        self._rungs: list[TrialRun] = []

    @property
    def changes(self) -> Mapping[str, int]:
        """The options that the dry runs have in place of the job's, from now on."""
        return self._changes

    def run(self, rows: int, ranks: int, changes: Mapping[str, int] | None = None) -> TrialRun:
        """Return a timed dry run. It raises what the program raises."""
        changes = self._changes if changes is None else changes
        key = (rows, ranks, *changes.items())
        if key not in self._finished:
            self._finished[key] = self._simulate(rows, ranks, changes, Simulation())
            self.failures.pop(ranks, None)
        return self._finished[key]

    def attempt(self, rows: int, ranks: int, changes: Mapping[str, int] | None = None) -> TrialRun | None:
        """Do as `run`, but return None if the program fails. It may need more rows, or a certain number of ranks."""
        try:
            return self.run(rows, ranks, changes)
        except Exception as error:
            if ranks > 1 and not any(run.ranks == ranks for run in self._finished.values()):
                where = f"{plural(ranks, 'rank')} and {plural(rows, 'row')}"
                self.failures.setdefault(ranks, f"a dry run on {where} raised {error!r}")
            return None

    def why_unusable(self, ranks: int) -> str | None:
        """Return how the program failed on so many ranks, or on all numbers above one that were tried, if it did.

        A failure on `_WIDE_RANKS` alone does not count, since it may only be that a rank had too few rows.
        """
        if ranks > 1 and all(run.ranks == 1 for run in self._finished.values()):
            return next(iter(self.failures.values()), None)
        return self.failures.get(ranks) if ranks < _WIDE_RANKS else None

    def on_one_rank(self) -> list[TrialRun]:
        """Return the runs of the ladder, from the smallest up. A loop whose length is an option is shortened."""
        if not self._rungs:
            self._rungs = self._climb()
            self._loop = self._find_loop(self._rungs[-1])
            if self._loop and self._loop.tried < self._loop.value:
                self._changes = {self._loop.name: self._loop.tried}
                self._rungs = self._climb()
        return self._rungs

    def observe(self) -> Observed:
        """Run the strategy on several samples and numbers of ranks, and count its memory in some of those runs."""
        rungs = self.on_one_rank()
        bottom = rungs[0]
        below_top = rungs[max(0, len(rungs) - 2)]
        top = rungs[-1]
        on_top = self._attempts([top.rows], [2] if top.trace.supersteps > _MANY_SUPERSTEPS else [2, 4])
        on_lower = self._attempts([below_top.rows, bottom.rows], [run.ranks for run in on_top[-1:]])
        peaks = self._peaks([top, below_top, bottom, *on_top[:1], *on_lower])

        wide = []
        if on_top and _may_widen(on_top[-1], peaks):
            is_divided = on_top[-1].seconds * on_top[-1].ranks < 2 * top.seconds
            is_quick = top.seconds * _WIDE_RANKS < RUN_SECONDS  # Its times are then mostly noise.
            wide = self._attempts([top.rows if is_divided or is_quick else below_top.rows], [_WIDE_RANKS])
            peaks += self._peaks(wide)
            wide += self._attempts([bottom.rows], [run.ranks for run in wide])

        runs = {id(run): run for run in [*rungs, *on_top, *on_lower, *wide]}.values()
        most_telling_first = sorted(runs, key=lambda run: (run.ranks, -run.rows))
        return Observed([self._timed_again(run) for run in most_telling_first], peaks, self._loop)

    def _attempts(self, rows: list[int], ranks: list[int]) -> list[TrialRun]:
        runs = [self.attempt(n_rows, n_ranks) for n_rows in rows for n_ranks in ranks]
        return [run for run in runs if run]

    def _climb(self) -> list[TrialRun]:
        """Climb the ladder. A small sample on which the program fails is passed over, but the whole one must work."""
        rungs: list[TrialRun] = []
        for rows in self._ladder:
            can_be_judged = len(rungs) >= 2 and rungs[-1].seconds > _LEAST_JUDGED_SECONDS
            if can_be_judged and _next_growth(rungs) > max(RUN_SECONDS, rungs[-1].seconds):
                break
            run = self.run(rows, 1) if rows == self._ladder[-1] else self.attempt(rows, 1)
            if run is None:
                continue
            if not rungs and not self._changes and self._is_long_loop(run):
                return [run]
            # The first run may have imported or compiled code, so it is made again.
            rungs.append(run if rungs else self._simulate(rows, 1, self._changes, run.simulation))
        return rungs

    def _is_long_loop(self, run: TrialRun) -> bool:
        """Return whether a run has many supersteps, because of a loop that can be shortened."""
        loop = self._find_loop(run) if run.trace.supersteps >= _LONG_LOOP else None
        return loop is not None and loop.tried < loop.value

    def _find_loop(self, run: TrialRun) -> LoopOption | None:
        """Return the option to which some labels' supersteps are in proportion, while the others stay as they are."""
        as_run = supersteps_by_pattern(run.trace)
        whole_numbers = {name: value for name, value in self._options.items() if type(value) is int and value > 1}
        for name, value in sorted(whole_numbers.items(), key=lambda option: -option[1]):
            if all(supersteps % value for supersteps in as_run.values()):
                continue
            tried = min(value, _SHORT_LOOP)
            halved = self.attempt(run.rows, 1, {name: tried // 2})
            patterns = _in_proportion(run, value, halved, tried // 2)
            if not patterns:
                continue
            # Some exchanges, such as those round a ring, are made only on several ranks.
            for ranks in (2, 4):
                short, shorter = (self.attempt(run.rows, ranks, {name: length}) for length in (tried, tried // 2))
                if short and shorter:
                    patterns |= _in_proportion(short, tried, shorter, tried // 2)
                    break
            return LoopOption(name, value, tried, frozenset(patterns))
        return None

    def _timed_again(self, run: TrialRun) -> TrialRun:
        """Return a second pass of a run if there is time. Each stretch of work counts with the shorter of its times."""
        if run.simulation.n_passes > 1 or time.process_time() - self._began > SECONDS_TO_REPEAT:
            return run
        return self._simulate(run.rows, run.ranks, self._changes, run.simulation)

    def _peaks(self, runs: list[TrialRun]) -> list[Reading]:
        """Make these runs again with their memory counted, which slows them too much to be timed."""
        peaks = []
        for rows, ranks in dict.fromkeys((run.rows, run.ranks) for run in runs):
            counted = self._simulate(rows, ranks, self._changes, Simulation(counts_memory=True))
            peaks.append(Reading(rows, ranks, counted.peak_bytes))
        return peaks

    def _simulate(self, rows: int, ranks: int, changes: Mapping[str, int], simulation: Simulation) -> TrialRun:
        first_supersteps: dict[str, dict[int, LabelTotals]] = {}
        group_ranks: dict[str, int] = {}
        peaks = []

        def note(recorder: TraceRecorder, label: str, n_members: int) -> None:
            if recorder.phase != ALGORITHM:
                return
            group_ranks[label] = max(n_members, group_ranks.get(label, 0))
            by_rank = first_supersteps.setdefault(label, {})
            if recorder.rank not in by_rank:
                seconds = recorder.arrived_at - recorder.resumed_at
                kernels = copy.deepcopy(recorder.meter.pending)
                by_rank[recorder.rank] = LabelTotals(ALGORITHM, label, None, computing=seconds, kernels=kernels)

        def on_rank(world: World) -> tuple[Any, Trace | None]:
            world.budget = self._budget
            result = self._mine(world, rows, changes)
            if simulation.counts_memory:
                peaks.append(world.recorder.usage.peak_bytes())
            return result, world.trace_on_first_rank()

        simulation.on_superstep = None if simulation.counts_memory else note
        simulation.cut_arrays = {}
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # They would be about the sample.
            result, trace = start(on_rank, ranks, 1, "simulated", simulation=simulation)
        assert trace
        peak_bytes = max(peaks, default=0)
        return TrialRun(
            rows, trace, first_supersteps, group_ranks, simulation.cut_arrays, result, peak_bytes, simulation
        )


def _may_widen(run: TrialRun, peaks: list[Reading]) -> bool:
    """Return whether a strategy that made this run and had these peaks is cheap enough to run on `_WIDE_RANKS`."""
    is_small = all(peak.amount <= _WIDE_BYTES for peak in peaks if peak.ranks == run.ranks)
    return is_small and run.trace.supersteps <= _WIDE_SUPERSTEPS


def _next_growth(rungs: list[TrialRun]) -> float:
    """Return how much longer than the last rung the next will take, if the time goes on growing as it has."""
    growth = rungs[-1].seconds - rungs[-2].seconds
    earlier_growth = rungs[-2].seconds - rungs[-3].seconds if len(rungs) > 2 else 0.0
    ratio = growth / earlier_growth if earlier_growth > 0 else _STEP
    return growth * min(max(ratio, _STEP), _STEP**3)


def _in_proportion(run: TrialRun, value: int, other: TrialRun | None, other_value: int) -> set[str]:
    """Return the labels whose supersteps are in proportion to an option. There are none if any other label's change."""
    if other is None:
        return set()
    supersteps = supersteps_by_pattern(run.trace)
    other_supersteps = supersteps_by_pattern(other.trace)
    changed = {label for label in supersteps | other_supersteps if supersteps[label] != other_supersteps[label]}
    if all(supersteps[label] * other_value == other_supersteps[label] * value for label in changed):
        return changed
    return set()
