"""Make a pilot's result from a sketch, which is inferred from dry runs where its author has written none."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from bspmine.algorithms.costing import Cost, EstimatedCounts, PilotResult
from bspmine.algorithms.data_kinds import DataKind, Source
from bspmine.algorithms.inferred.counts import options_of
from bspmine.algorithms.inferred.sample import PilotRows, draw_sample
from bspmine.algorithms.inferred.trials import TrialRunner
from bspmine.algorithms.settings import Settings
from bspmine.algorithms.strategy import Strategy
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel import program
from costmodel.profile import Overhead
from costmodel.sketch.file import Sketch, definitions, parse_sketch
from costmodel.sketching.drafting import SketchDraft
from costmodel.sketching.observing import Observed
from costmodel.sketching.rates import sketch_rates, timed_rates

UNCERTAINTY = 0.03
"""The relative error for each doubling from the sample's rows to the data's. A sample may fit in a cache."""
TIMING_ERROR = 0.1
"""The relative error of a time that was taken in a few short dry runs."""
_FAR = 10
"""Data with so many times the rows of the largest dry run is far enough from it to warn of a doubtful power."""

Refusal = Callable[[str, int, MemoryBudget], str | None]
"""A function that says why a run would refuse a strategy on so many ranks with this budget, if it would."""


def default_pilot(
    world: World,
    name: str,
    data_kind: DataKind[Any, Any],
    source: Source,
    settings: Settings,
    strategies: Sequence[Strategy[Any, Any, Any]],
    budget: MemoryBudget,
) -> PilotResult:
    """Infer all formulas of the strategies of the family that has this `name`."""
    sample = draw_sample(world, source, settings.seed)

    def mine(strategy: Strategy[Any, Any, Any], world: World, rows: int, changes: Mapping[str, Any]) -> Any:
        with world.phase("read"):
            shard = data_kind.shard_of_sample(world, sample.with_rows(rows))
        return strategy.load().program(world, shard, replace(settings, threads=1, **changes), None)

    runners = {}
    for strategy in strategies:
        if hasattr(strategy.load(), "cost"):
            raise TypeError(
                f"the strategy {strategy.name} has a `cost`, so {name} needs a `pilot` to estimate its counts"
            )
        runners[strategy.name] = TrialRunner(functools.partial(mine, strategy), sample, options_of(settings), budget)
    observed = {strategy: runner.observe() for strategy, runner in runners.items()}
    rates = timed_rates(run for each in observed.values() for run in each.runs)
    draft = SketchDraft(name, sample.all_rows, rates)
    return inferred_result(sample, draft, observed, runners, given={strategy: {} for strategy in runners})


def inferred_result(
    sample: PilotRows,
    draft: SketchDraft,
    observed: Mapping[str, Observed],
    runners: Mapping[str, TrialRunner],
    given: Mapping[str, Mapping[str, Any]],
    refusal: Refusal = lambda strategy, ranks, budget: None,
) -> PilotResult:
    """Add the `observed` strategies to a draft, and predict by that all strategies that are `given` parameters."""
    for name, of_strategy in observed.items():
        draft.add_strategy(name, of_strategy, sample.row_bytes)
    text = draft.text()
    sketch = parse_sketch(text, "the inferred sketch")

    def why_refused(strategy: str, ranks: int, budget: MemoryBudget) -> str | None:
        return runners[strategy].why_unusable(ranks) or refusal(strategy, ranks, budget)

    mined_rows = min(max(run.rows for run in each.runs) for each in observed.values())
    result = sketched_result(sample, sketch, given, mined_rows, why_refused)
    warnings = [f"{name}: {failure}" for name in observed for failure in runners[name].failures.values()]
    if sample.all_rows >= _FAR * mined_rows:
        warnings += [
            f"the time of {label!r} grew with the rows to the power {slope:.1f}, and is taken to grow to the power "
            f"{power}; correct the sketch if that is wrong, or declare a kernel that counts the work"
            for label, (slope, power) in draft.doubted.items()
        ]
    remarks = [
        f"The formulas were inferred from dry runs on up to {mined_rows:,} rows. Work that declares no kernel takes "
        "what it took on this machine."
    ]
    if draft.spreads:
        remarks.append(f"The supersteps of {', '.join(map(repr, draft.spreads))} differed between the dry runs.")
    uncertainty = math.hypot(result.uncertainty, TIMING_ERROR, max(draft.spreads.values(), default=0))
    return replace(result, uncertainty=uncertainty, warnings=warnings, remarks=remarks, sketch=text)


def sketched_result(
    sample: PilotRows, sketch: Sketch, given: Mapping[str, Mapping[str, Any]], mined_rows: int, refusal: Refusal
) -> PilotResult:
    """Return the result for a whole sketch. `given` has, by strategy, the values that the job gives its parameters."""

    def estimate_counts(strategy: str, ranks: int, budget: MemoryBudget) -> EstimatedCounts:
        return EstimatedCounts(sketch.counts(ranks, given[strategy]), refusal(strategy, ranks, budget))

    result = sample.pilot_result(estimate_counts, UNCERTAINTY * math.log2(max(1, sample.all_rows / mined_rows)))
    return replace(
        result,
        pilot=replace(result.pilot, rows_mined=min(mined_rows, result.pilot.rows_mined)),
        costs={strategy: sketched_cost(sketch, strategy) for strategy in given},
        rates=sketch_rates(sketch),
        overhead=Overhead(step_seconds=0.0, glue=0.0),
    )


def sketched_cost(sketch: Sketch, strategy: str) -> Cost:
    """Return the formulas of one of a sketch's strategies."""
    growing = {sketch.size or ""}
    for symbol, definition in definitions(sketch.parameters).items():
        if any(used.name in growing for used in definition.free_symbols):
            growing.add(symbol.name)
    sketched = sketch.strategies[strategy]
    nothing_written = program.Sequence()
    return Cost(
        sketched.program, nothing_written, sketched.memory, sketch.meanings, frozenset(growing), exact=sketched.exact
    )
