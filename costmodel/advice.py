"""A prediction in words."""

import shlex
from collections.abc import Iterator

from costmodel.estimates import cheapest, fastest, recommended
from costmodel.records import Crossing, Estimate, Prediction
from costmodel.words import duration, number, size


def span(estimate: Estimate) -> str:
    return " to ".join(map(duration, estimate.interval))


def point(estimate: Estimate) -> str:
    return ", ".join(f"{name} = {number(value)}" for name, value in estimate.parameters.items())


def mark(prediction: Prediction, estimate: Estimate) -> str:
    return "nominal" if prediction.machine.nominal else "extrapolated" * estimate.extrapolated


def sentences(prediction: Prediction) -> list[str]:
    """The recommendation, and then what it was weighed against."""
    best, estimates = prediction.best, prediction.points[0]
    if best.problem:
        return [
            "No strategy and rank count here would finish in the memory that a rank has.",
            "Try more ranks, --memory, or fewer ranks on a node with --set ranks_per_node=N.",
        ]
    lead = f"Run {best}: about {duration(best.seconds.total)} ({span(best)})"
    if best.parameters:
        lead = f"At {point(best)}, r{lead[1:]}"
    lead += f", {marked}." if (marked := mark(prediction, best)) else "."
    return [
        lead,
        *_deadline(prediction, estimates),
        *_rivals(best, estimates),
        *_devices(best, estimates),
        *prediction.remarks,
    ]


def _deadline(prediction: Prediction, estimates: list[Estimate]) -> Iterator[str]:
    if prediction.deadline is None:
        return
    limit, quickest = duration(prediction.deadline), fastest(estimates)
    if (cheap := cheapest(estimates, prediction.deadline)) is None:
        yield f"That is the fastest, and none is sure to meet the deadline of {limit}."
        return
    yield f"At {number(cheap.core_hours)} core-hours, that is the cheapest way to meet the deadline of {limit}."
    if quickest is not cheap:
        yield (
            f"The fastest is {quickest}, at {duration(quickest.seconds.total)} and "
            f"{number(quickest.core_hours)} core-hours."
        )


def _rivals(best: Estimate, estimates: list[Estimate]) -> Iterator[str]:
    others = [e for e in estimates if e.strategy != best.strategy and e.ranks == best.ranks]
    if finishing := [e for e in others if not e.problem]:
        second = min(finishing, key=lambda e: e.seconds.total)
        yield (
            f"Its algorithm takes {duration(best.seconds.algorithm)}, against "
            f"{duration(second.seconds.algorithm)} for {second.strategy}, the next best."
        )
    if failing := dict.fromkeys(e.strategy for e in others if e.problem):
        yield f"There is too little memory for {', '.join(failing)}."
    if best.variant:
        yield f"The quickest way to the same loss is {best.variant.flags}, at {duration(best.variant.seconds)}."


def _devices(best: Estimate, estimates: list[Estimate]) -> Iterator[str]:
    rivals = [e.seconds.total for e in estimates if not e.problem and bool(e.gpu_ranks) != bool(best.gpu_ranks)]
    if rivals and best.gpu_ranks:
        yield f"The GPU pays: without it, the best is {duration(min(rivals))}."
    elif rivals:
        yield f"The GPU does not pay for this data, at {duration(min(rivals))}."


def run_arguments(prediction: Prediction, estimate: Estimate) -> list[str]:
    """What follows `bspmine run`, but for the ranks and --out."""
    words = [*prediction.command, "--strategy", estimate.strategy]
    if prediction.machine.gpus and not {"--device", "--gpu-ranks"} & {word.partition("=")[0] for word in words}:
        if 0 < estimate.gpu_ranks < estimate.ranks:
            machine = prediction.machine
            each = -(-estimate.gpu_ranks // machine.nodes_for(estimate.ranks)) if machine.network else machine.per_node
            chosen = [rank for rank in range(estimate.ranks) if rank % machine.per_node < each][: estimate.gpu_ranks]
            words += ["--gpu-ranks", ",".join(map(str, chosen))]
        else:
            words += ["--device", "gpu" if estimate.gpu_ranks else "cpu"]
    return words


def command(prediction: Prediction) -> str | None:
    """The command that runs what is recommended. A sketch has none."""
    best = prediction.best
    if not prediction.command or best.problem:
        return None
    words, ranks = ["bspmine", "run", *run_arguments(prediction, best), "--out", "run"], ["-n", str(best.ranks)]
    return shlex.join(["mpirun", *ranks, *words] if best.ranks > prediction.machine.per_node else [*words, *ranks])


def crossing(found: Crossing) -> str:
    where = f"{number(found.at)} ranks" if found.variable == "p" else f"{found.variable} = {number(found.at)}"
    return f"{found.after} overtakes {found.before} at {where}"


def summary(prediction: Prediction) -> str:
    """For a terminal: every estimate, or the best at each point of a sweep, and then the advice."""
    lines = [str(prediction.pilot)] if prediction.pilot else []
    points = prediction.points
    shown = points[0] if len(points) == 1 else [recommended(each, prediction.deadline) for each in points]
    names = [f"{point(e)}: {e}" if len(points) > 1 else str(e) for e in shown]
    width = max(map(len, names)) + 2
    lines.append(f"{'':<{width}}{'read':>10}{'algorithm':>11}{'total':>11}{'memory':>13}")
    for name, e in zip(names, shown, strict=True):
        notes = ["extrapolated" * (mark(prediction, e) == "extrapolated"), "stops for memory" * bool(e.problem)]
        lines.append(
            f"{name:<{width}}{duration(e.seconds.read):>10}{duration(e.seconds.algorithm):>11}"
            f"{duration(e.seconds.total):>11}{size(e.peak_memory_bytes):>13}"
            + "".join(f"  {note}" for note in [*notes, e.variant and f"best {e.variant.flags}"] if note)
        )
    lines += [prediction.advice, *filter(None, [command(prediction)])]
    return "\n".join([*lines, *(f"Warning: {each}." for each in prediction.warnings)])
