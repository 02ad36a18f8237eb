"""A sketch's prediction on a machine, at each point of a sweep."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from costmodel.estimates import Around, estimate, machine_warnings, recommended
from costmodel.expressions import evaluate
from costmodel.files import FormatError
from costmodel.findings import Subject, Values, findings
from costmodel.profile import READ, KernelRate, Overhead, Profile
from costmodel.program import to_json
from costmodel.quantities import COUNT
from costmodel.records import Choice, Data, Estimate, Prediction
from costmodel.sketch.entries import Entry, choices
from costmodel.sketch.file import Sketch, definitions
from costmodel.sketch.formulas import read_formula, stored_name
from costmodel.sketch.timing import total_times
from costmodel.timing import planned_classes
from costmodel.words import number, size

MOST_ESTIMATES = 5000


def sweep(sketch: Sketch, given: Mapping[str, Any]) -> list[dict[str, float]]:
    """Every combination of the values given. One is a number or text such as "8 bytes", and many are a list."""
    single = [name for name, each in sketch.parameters.items() if not each.is_list]
    listed = {}
    for name, values in given.items():
        if name not in single:
            raise FormatError(f"--param: {sketch.path} has no parameter {name!r} to set; {choices(name, single)}")
        each = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        try:
            unit = sketch.parameters[name].term.unit or COUNT
            listed[name] = [float(read_formula(Entry("", name, 0, str(value)), {}, unit)) for value in each]
        except (FormatError, OverflowError):
            listed[name] = []
        if not listed[name] or not all(0 <= value < math.inf for value in listed[name]):
            raise FormatError(f"--param {name} takes values of 0 or more in its own unit, such as {name}=1e6,1e7")
    if math.prod(map(len, listed.values())) > MOST_ESTIMATES:
        raise _too_many()
    return [dict(zip(listed, point, strict=True)) for point in product(*map(dict.fromkeys, listed.values()))]


def _too_many() -> FormatError:
    return FormatError(f"a sweep may have {MOST_ESTIMATES:,} estimates; give fewer --param values or --ranks")


def predict_sketch(
    sketch: Sketch,
    points: list[dict[str, float]],
    machine: Profile,
    borrowed: list[KernelRate],
    ranks: list[int],
    on_gpu: bool = False,
    deadline: float | None = None,
) -> Prediction:
    """The recommendation and the findings are for the first point. There is no code, so there is no start-up, idle
    memory or time outside the kernels."""
    if len(points) * len(ranks) * len(sketch.strategies) > MOST_ESTIMATES:
        raise _too_many()
    rates = machine.completed(borrowed, overhead := Overhead(0.0, 0.0))
    _check_kernels(sketch, rates)

    def estimated(choice: Choice, profile: Profile, values: Values) -> Estimate:
        strategy, counts = sketch.strategies[choice.strategy], sketch.counts(choice.ranks, {**points[0], **values})
        whole = {**counts, "p": choice.ranks}
        for placed in strategy.scope.placed:
            placed.check(whole)
        read, memory = (float(evaluate(formula, whole)) for formula in (strategy.read, strategy.memory))
        reading = profile.kernel_seconds(READ, {"bytes": read}, choice.ranks) if read else 0.0
        problem = None
        if choice.gpu_ranks and (gpus := profile.gpus) and memory > gpus.memory_bytes:
            problem = f"a rank needs {size(memory)} of memory, and its GPU has {size(gpus.memory_bytes)}"
        (own,) = planned_classes(profile, choice.ranks, choice.gpu_ranks)
        try:
            times = total_times(strategy.program, counts, profile, own)
        except OverflowError:
            cause = f"the cost of {choice.strategy!r} is too large to work out"
            raise FormatError(f"{sketch.path}: {cause}; check its loops and powers") from None
        return estimate(choice, times, counts, profile, Around(read=reading), round(memory), 0.0, problem)

    swept = [name for name in points[0] if len({point[name] for point in points}) > 1]
    estimates = [
        replace(estimated(Choice(name, p, p * on_gpu), rates, point), parameters={name: point[name] for name in swept})
        for point in points
        for name in sketch.strategies
        for p in ranks
    ]
    best = recommended(estimates[: len(ranks) * len(sketch.strategies)], deadline)
    derived = {symbol: f for symbol, f in definitions(sketch.parameters).items() if symbol.name not in points[0]}
    given = {
        name: value
        for name, each in sketch.parameters.items()
        if isinstance(value := best.counts[stored_name(name)], float) and each.term.formula not in derived
    }
    grown = sketch.size if sketch.size in given else None
    subject = Subject(
        estimated, given, grown, {name: each.program for name, each in sketch.strategies.items()}, derived
    )
    used = {work.kernel for each in sketch.strategies.values() for _, step in each.program.walk() for work in step.work}
    lacking = sorted(used & {rate.kernel for rate in borrowed}) if not machine.nominal else []
    return Prediction(
        algorithm=sketch.title,
        recommended=best.choice,
        predictions=estimates,
        data=Data(sketch.path, 0, "a sketch"),
        options={name: number(value) for name, value in given.items()},
        pilot=None,
        counts=best.counts,
        symbols=sketch.meanings,
        formulas={name: to_json(each.program) for name, each in sketch.strategies.items()},
        machine=machine,
        borrowed=borrowed,
        warnings=machine_warnings(machine, ranks[-1])
        + [f"the profile lacks {', '.join(lacking)}, whose rates are nominal; calibrate again"] * bool(lacking),
        overhead=overhead,
        basis="sketch",
        deadline=deadline,
        findings=findings(subject, rates, estimates, best),
    )


def _check_kernels(sketch: Sketch, profile: Profile) -> None:
    known = {rate.kernel: rate.per_unit for rate in profile.kernels}
    for strategy in sketch.strategies.values():
        for kernel, unit in strategy.scope.kernels:
            if kernel.name not in known:
                raise kernel.error(f"the profile has no kernel {kernel.name!r}; {choices(kernel.name, known)}")
            if unit.name not in known[kernel.name]:
                raise unit.error(f"{kernel.name} counts no {unit.name!r}; {choices(unit.name, known[kernel.name])}")
