"""Run a plug-in's programs on a sample, to check the formulas of its sketch, and to infer those that it lacks."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bspmine.algorithms.costing import PilotResult
from bspmine.algorithms.data_kinds import Source
from bspmine.algorithms.inferred.counts import job_counts
from bspmine.algorithms.inferred.pilot import inferred_result, sketched_result
from bspmine.algorithms.inferred.sample import draw_sample
from bspmine.algorithms.inferred.trials import TrialRun, TrialRunner
from bspmine.algorithms.plugin.costs import disagreement, given_parameters, traced_counts
from bspmine.algorithms.plugin.files import PluginResult
from bspmine.algorithms.plugin.settings import PluginSettings
from bspmine.algorithms.plugin.shares import (
    ArraysTooLargeError,
    array_bytes,
    arrays_fit,
    in_memory,
    share_of,
    why_no_arrays,
)
from bspmine.algorithms.plugin.strategies import Program, call_program
from bspmine.data.layout import Layout
from bspmine.runtime import World, run
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.fit import overhead_of
from costmodel.inference import states_exchange
from costmodel.labels import supersteps_by_label
from costmodel.records import StoredCounts
from costmodel.sketch.file import Sketch, read_sketch
from costmodel.sketching.drafting import SketchDraft
from costmodel.sketching.rates import timed_rates
from costmodel.trace import ALGORITHM

CHECKED_RANKS = (1, 2, 3)
CHECKED_ROWS = 1000
"""Each formula is held to the trace of so many rows, on each of those numbers of ranks."""
_SMALL_TRIAL = 64
"""A second timing on one row in so many tells the cost of a call from the cost of a unit."""

CountsFunction = Callable[..., Mapping[str, Any]]
"""A user's `counts(share, options, result)`."""


class PluginPilot:
    """The pilot of some of a plug-in's `programs`. Making it draws the sample."""

    def __init__(
        self,
        world: World,
        source: Source,
        settings: PluginSettings,
        programs: Mapping[str, Program],
        budget: MemoryBudget,
    ) -> None:
        self._settings = settings
        self._programs = programs
        self._sample = sample = draw_sample(world, source, settings.seed)
        self._checked_rows = min(sample.data.rows, CHECKED_ROWS)
        self._share_with = functools.cache(lambda rows: in_memory(sample.with_rows(rows), 0))
        self._needs_arrays = functools.cache(self._asks_for_arrays)
        self._runners = {
            name: TrialRunner(functools.partial(self._mine, program), sample, settings.values, budget)
            for name, program in programs.items()
        }

    def result(self, title: str, sketch_path: Path | None, user_counts: CountsFunction | None) -> PilotResult:
        """Return what the dry runs show, together with what the plug-in's sketch states if it has one."""
        if sketch_path is None:
            return self._inferred(title, None, list(self._programs), {name: {} for name in self._programs}, [])

        sketch = read_sketch(sketch_path)
        timed = {}
        given = {}
        warnings = []
        incomplete = []
        for name in self._programs:
            timed[name], given[name] = self._timed_with_parameters(sketch, name, user_counts)
            checked, problem = self._check(sketch, name, user_counts)
            if problem:
                warnings.append(problem)
            if _is_incomplete(sketch, name, checked):
                incomplete.append(name)

        runs = [run for of_strategy in timed.values() for run in of_strategy]
        if incomplete:
            result = self._inferred(title, sketch, incomplete, given, runs)
        else:
            mined_rows = min(of_strategy[-1].rows for of_strategy in timed.values())
            result = sketched_result(self._sample, sketch, given, mined_rows, self._why_refused)

        # The time outside kernels is an overhead only of the strategies that do not have it as work.
        untimed = [name for name in timed if name not in incomplete and not sketch.strategies[name].has_timed_work]
        labels = [totals for name in untimed for run in timed[name] for totals in run.trace.ranks[0].labels]
        labels = [totals for totals in labels if totals.phase == ALGORITHM]
        overhead = result.overhead if len(untimed) < len(timed) else None
        if any(totals.kernels for totals in labels):
            overhead = overhead_of(labels)
        known = {rate.kernel for rate in result.rates}
        rates = [*result.rates, *(rate for rate in timed_rates(runs) if rate.kernel not in known)]
        return replace(result, rates=rates, overhead=overhead, warnings=[*warnings, *result.warnings])

    def _inferred(
        self, title: str, sketch: Sketch | None, names: list[str], given: dict[str, StoredCounts], timed: list[TrialRun]
    ) -> PilotResult:
        """Infer what the strategies of these names lack. Some runs have been `timed` already."""
        observed = {name: self._runners[name].observe() for name in names}
        rates = timed_rates([*timed, *(run for each in observed.values() for run in each.runs)])
        draft = SketchDraft(title, self._sample.all_rows, rates, sketch)
        draft.set_parameters(given[names[0]])
        return inferred_result(self._sample, draft, observed, self._runners, given, self._why_refused)

    def _timed_with_parameters(
        self, sketch: Sketch, name: str, user_counts: CountsFunction | None
    ) -> tuple[list[TrialRun], StoredCounts]:
        """Time a strategy on one rank. Return those runs, and the values that the whole job gives the parameters."""
        sample = self._sample
        runner = self._runners[name]
        by_default = job_counts(sample.all_rows, sample.data, self._settings.values)
        if user_counts is None:
            return runner.on_one_rank(), given_parameters(sketch, by_default, None)

        # The user's counts may come from the result, so the whole sample is mined with the job's own options.
        runner.run(self._checked_rows, 1)  # This imports and compiles what the program needs.
        small, whole = (runner.run(rows, 1) for rows in (math.ceil(sample.data.rows / _SMALL_TRIAL), sample.data.rows))
        share = replace(self._share_with(whole.rows), rows=sample.all_rows)
        of_job = functools.partial(user_counts, share, self._settings.for_user(), whole.result)
        return [small, whole], given_parameters(sketch, by_default, of_job)

    def _check(
        self, sketch: Sketch, name: str, user_counts: CountsFunction | None
    ) -> tuple[list[TrialRun], str | None]:
        """Hold a strategy's formula to its traces on a few ranks. Return those runs, and the first disagreement."""
        runner = self._runners[name]
        settings = self._with(runner.changes)
        by_default = job_counts(self._checked_rows, self._sample.data, settings.values)
        attempt = runner.run if user_counts else runner.attempt
        runs = [run for ranks in CHECKED_RANKS if (run := attempt(self._checked_rows, ranks))]
        for checked in runs:
            of_run = None
            if user_counts:
                of_run = functools.partial(user_counts, checked.result.share, settings.for_user(), checked.result)
            counts = traced_counts(sketch, name, checked.trace, given_parameters(sketch, by_default, of_run))
            problem = disagreement(sketch, name, counts, checked.trace)
            if problem:
                return runs, problem
        return runs, None

    def _with(self, changes: Mapping[str, int]) -> PluginSettings:
        return replace(self._settings, values={**self._settings.values, **changes})

    def _mine(self, program: Program, world: World, rows: int, changes: Mapping[str, int]) -> PluginResult:
        """Run a program on this rank's part of so many rows. It gets a copy, which it may change, as in a real run."""
        with world.phase("read"):
            start, stop = Layout.even(world.size).local_range(rows, world.rank)
            share = self._share_with(rows).between(start, stop).copy()
            settings = self._with(changes)
        return call_program(program, world, share, settings)

    def _why_refused(self, strategy: str, ranks: int, budget: MemoryBudget) -> str | None:
        sample = self._sample
        n_bytes = math.ceil(array_bytes(sample.data, 0) * sample.all_rows / sample.data.rows / ranks)
        if arrays_fit(n_bytes, budget) or not self._needs_arrays(strategy):
            return None
        return why_no_arrays(n_bytes, budget)

    def _asks_for_arrays(self, strategy: str) -> bool:
        """Return whether a program fails if its rows come only in blocks."""
        program = self._programs[strategy]
        settings = self._with(self._runners[strategy].changes)
        streamed = share_of(self._sample.with_rows(self._checked_rows), 0, MemoryBudget(0, limit=1))
        try:
            run(
                lambda world: call_program(program, world, streamed, settings),
                n_ranks=1,
                threads=1,
                transport="threads",
            )
        except ArraysTooLargeError:
            return True
        return False


def _is_incomplete(sketch: Sketch, name: str, runs: list[TrialRun]) -> bool:
    """Return whether a strategy's steps state no work at all, or leave out an exchange that these runs made."""
    if name not in sketch.document.get("strategies", {}):  # It is one of the general strategies, which have no steps.
        return False
    strategy = sketch.strategies[name]
    labels = [label for run in runs for label in supersteps_by_label(run.trace)]
    return not strategy.kernels or not all(states_exchange(strategy.program, label) for label in labels)
