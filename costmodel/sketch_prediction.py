"""Predict the strategies of a sketch, which is a file of cost formulas, on a machine.

The user may give a parameter several values, to *sweep* it. Each combination of the values is a *point*.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, product
from typing import Any

from costmodel.estimates import OtherPhases, estimate_run, machine_warnings
from costmodel.expressions import evaluate
from costmodel.files import FormatError
from costmodel.findings import JobModel, ParameterValues, findings
from costmodel.loop_timing import total_times
from costmodel.prediction_record import Estimate
from costmodel.profile import KernelRate, Overhead, Profile
from costmodel.program_json import to_json
from costmodel.quantities import Unit
from costmodel.recommendation import recommended
from costmodel.records import Configuration, DataDescription
from costmodel.results import Prediction
from costmodel.search import SearchSpace
from costmodel.sketch.entries import TomlEntry, choices
from costmodel.sketch.file import Sketch, definitions
from costmodel.sketch.formulas import read_formula, symbol_name
from costmodel.timing import planned_classes
from costmodel.trace import READ, TIMED
from costmodel.words import number, size

MOST_ESTIMATES = 5000


def sweep_points(sketch: Sketch, given: Mapping[str, Any]) -> list[dict[str, float]]:
    """Return every combination of the given values. A parameter has a number, text such as "8 bytes", or a list."""
    scalars = [name for name, parameter in sketch.parameters.items() if not parameter.is_list]
    values_of = {}
    for name, values in given.items():
        if name not in scalars:
            raise FormatError(f"--param: {sketch.path} has no parameter {name!r} to set; {choices(name, scalars)}")
        values_of[name] = _read_values(name, values, sketch.parameters[name].unit)
    _check_size(math.prod(map(len, values_of.values())))
    without_repeats = [dict.fromkeys(values) for values in values_of.values()]
    return [dict(zip(values_of, point, strict=True)) for point in product(*without_repeats)]


def _read_values(name: str, given: Any, unit: Unit) -> list[float]:
    refusal = FormatError(f"--param {name} takes values of 0 or more in its own unit, such as {name}=1e6,1e7")
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    entries = [TomlEntry(path="", name=name, line=0, value=str(value)) for value in (given if is_list else [given])]
    try:
        values = [float(read_formula(entry, {}, unit)) for entry in entries]
    except (FormatError, OverflowError):
        raise refusal from None
    if not values or not all(0 <= value < math.inf for value in values):
        raise refusal
    return values


def _check_size(n_estimates: int) -> None:
    if n_estimates > MOST_ESTIMATES:
        raise FormatError(f"a sweep may have {MOST_ESTIMATES:,} estimates; give fewer --param values or --ranks")


def predict_sketch(
    sketch: Sketch,
    points: list[dict[str, float]],
    space: SearchSpace,
    borrowed: list[KernelRate],
    on_gpus: bool = False,
    deadline: float | None = None,
) -> Prediction:
    """Search the allocations for every strategy at every point. The recommendation is for the first point.

    `borrowed` has rates for the kernels that the machine's profile lacks. A sketch has no code, so it has no
    start-up, no idle memory and no time outside its kernels.
    """
    _check_size(len(points) * len(sketch.strategies) * len(space.rank_counts))
    machine = space.machine
    no_overhead = Overhead(step_seconds=0.0, glue=0.0)
    profile = machine.with_rates(borrowed, no_overhead)
    _check_kernels(sketch, profile)

    swept = [name for name in points[0] if len({point[name] for point in points}) > 1]
    by_point = []
    for point in points:
        estimate = partial(_estimate, sketch, points[0], profile=profile, changes=point)
        found = space.search(estimate, sketch.strategies, lambda placement: [placement.ranks if on_gpus else 0])
        by_point.append([replace(entry, parameters={name: point[name] for name in swept}) for entry in found])
    estimates = list(chain.from_iterable(by_point))
    best = recommended(by_point[0], deadline)

    model = _job_model(sketch, points[0], best)
    return Prediction(
        algorithm=sketch.title,
        recommended=best.configuration,
        predictions=estimates,
        data=DataDescription(sketch.path, 0, "a sketch"),
        options={name: number(value) for name, value in model.parameters.items()},
        pilot=None,
        symbols=sketch.meanings,
        formulas={name: to_json(strategy.program) for name, strategy in sketch.strategies.items()},
        machine=machine,
        borrowed=borrowed,
        warnings=machine_warnings(space, estimates, best) + _borrowing_warnings(sketch, machine, borrowed),
        overhead=no_overhead,
        basis="sketch",
        deadline=deadline,
        findings=findings(model, profile, estimates, best),
    )


def _estimate(
    sketch: Sketch, point: ParameterValues, configuration: Configuration, profile: Profile, changes: ParameterValues
) -> Estimate:
    """Estimate one configuration, with the parameters' values at a `point` and some `changes` to them."""
    strategy = sketch.strategies[configuration.strategy]
    ranks = configuration.ranks
    profile = configuration.place(profile)
    counts = sketch.counts(ranks, {**point, **changes})
    with_ranks = {**counts, "p": ranks}
    for formula in strategy.formulas:
        formula.check(with_ranks)

    read_bytes = float(evaluate(strategy.read, with_ranks))
    read_seconds = profile.kernel_seconds(READ, {"bytes": read_bytes}, ranks) if read_bytes else 0.0
    memory = float(evaluate(strategy.memory, with_ranks))
    problem = None
    if configuration.gpu_ranks and profile.gpus and memory > profile.gpus.memory_bytes:
        problem = f"a rank needs {size(memory)} of memory, and its GPU has {size(profile.gpus.memory_bytes)}"

    (rank_class,) = planned_classes(profile, ranks, configuration.gpu_ranks)
    try:
        times = total_times(strategy.program, counts, profile, rank_class)
    except OverflowError:
        cause = f"the cost of {configuration.strategy!r} is too large to work out"
        raise FormatError(f"{sketch.path}: {cause}; check its loops and powers") from None
    other_phases = OtherPhases(read=read_seconds)
    return estimate_run(configuration, times, counts, profile, other_phases, round(memory), problem=problem)


def _job_model(sketch: Sketch, point: ParameterValues, best: Estimate) -> JobModel:
    """Return the sketch at a point for what-if questions, which may change any number that follows from no other."""
    derived = {
        symbol: formula for symbol, formula in definitions(sketch.parameters).items() if symbol.name not in point
    }
    independent = {}
    for name, parameter in sketch.parameters.items():
        value = best.counts[symbol_name(name)]
        if not isinstance(value, list) and parameter.symbol not in derived:
            independent[name] = value
    size_parameter = sketch.size if sketch.size in independent else None
    programs = {name: strategy.program for name, strategy in sketch.strategies.items()}
    return JobModel(partial(_estimate, sketch, point), independent, size_parameter, programs, derived)


def _check_kernels(sketch: Sketch, profile: Profile) -> None:
    """Refuse a kernel, or a unit of one, that the profile has no rate for."""
    units_of = {rate.kernel: rate.per_unit for rate in profile.kernels}
    for strategy in sketch.strategies.values():
        for kernel, unit in strategy.kernel_units:
            if kernel.name not in units_of:
                raise kernel.error(f"the profile has no kernel {kernel.name!r}; {choices(kernel.name, units_of)}")
            units = units_of[kernel.name]
            if unit.name not in units:
                raise unit.error(f"{kernel.name} counts no {unit.name!r}; {choices(unit.name, units)}")


def _borrowing_warnings(sketch: Sketch, machine: Profile, borrowed: list[KernelRate]) -> list[str]:
    """Warn if the sketch uses nominal rates on a machine that was measured."""
    used = {kernel for strategy in sketch.strategies.values() for kernel in strategy.kernels}
    lacking = sorted((used - {TIMED, *sketch.rates}) & {rate.kernel for rate in borrowed})
    if machine.nominal or not lacking:
        return []
    return [f"the profile lacks {', '.join(lacking)}, whose rates are nominal; calibrate again"]
