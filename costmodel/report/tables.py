"""The tables of the reports, as text that each format sets in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from costmodel import advice
from costmodel.comparison import Case, Comparison
from costmodel.estimates import cheapest, fastest, recommended
from costmodel.findings import EFFICIENCY
from costmodel.program import from_json
from costmodel.records import Estimate, Findings, Prediction, StoredCounts
from costmodel.timing import Times, planned_classes, predicted_times, total
from costmodel.words import duration, number, size

_PHASES = {"startup": "start-up", "read": "read", "algorithm": "algorithm", "write": "write", "total": "total"}
_TERMS = {"w": "w", "hg": "h·g", "latency": "ℓ", "waiting": "waiting"}


@dataclass
class Table:
    """The first `words` columns are text, and the others numbers. The row `marked` stands out."""

    caption: str
    header: Sequence[str]
    rows: list[list[str]]
    words: int = 1
    marked: int | None = None


def percent(value: float) -> str:
    return f"{value:+.0%}".replace("-", "−") if round(value, 2) else "0%"


def series_name(estimate: Estimate) -> str:
    on_gpus = "" if not estimate.gpu_ranks else " on GPUs" if estimate.gpu_ranks == estimate.ranks else ", mixed"
    return estimate.strategy + on_gpus


def series(estimates: Sequence[Estimate]) -> dict[str, list[Estimate]]:
    groups: dict[str, list[Estimate]] = {}
    for estimate in estimates:
        groups.setdefault(series_name(estimate), []).append(estimate)
    return groups


def speedup(prediction: Prediction, estimate: Estimate) -> float:
    """Without findings, the fewest ranks that were predicted stand for one."""
    if prediction.findings:
        serial = prediction.findings.serial_seconds
    else:
        serial = min((each.ranks, each.ranks * each.seconds.total) for each in prediction.predictions)[1]
    return serial / estimate.seconds.total if estimate.seconds.total else 1.0


def parts(estimate: Estimate) -> dict[str, float]:
    seconds, terms = estimate.seconds, estimate.terms
    w, hg, latency, reading = vars(terms).values() if terms else (seconds.algorithm, 0.0, 0.0, seconds.read)
    return {
        "w": w,
        "h·g": hg,
        "ℓ": latency,
        "reading": reading,
        "start-up and writing": seconds.startup + seconds.write,
    }


def _figures(prediction: Prediction, e: Estimate) -> list[str]:
    gain = speedup(prediction, e)
    times = [duration(e.seconds.total), advice.span(e), number(gain), f"{gain / e.ranks:.0%}", number(e.core_hours)]
    return [number(e.ranks) + "*" * (advice.mark(prediction, e) == "extrapolated"), *times, size(e.peak_memory_bytes)]


_FIGURES = "ranks", "time", "interval", "speedup", "efficiency", "core-hours", "memory"


def choices(prediction: Prediction) -> Table:
    """For each strategy, its best rank count and its cheapest within the deadline."""
    rows, marked = [], None
    for name, own in series(prediction.points[0]).items():
        if (best := fastest(own)).problem:
            rows.append([name, f"ruled out: {own[-1].problem}", *[""] * len(_FIGURES)])
            continue
        picks = {"fastest": best}
        if cheap := cheapest(own, prediction.deadline):
            picks = {"fastest, and cheapest in time": best} if cheap is best else picks | {"cheapest in time": cheap}
        for why, e in picks.items():
            marked = len(rows) if e is prediction.best else marked
            rows.append([name, why, *_figures(prediction, e)])
    caption = "The best rank count of each strategy: more ranks would save under 5%."
    return Table(caption + _stars(prediction), ["strategy", "", *_FIGURES], rows, 2, marked)


def _stars(prediction: Prediction) -> str:
    is_marked = any(advice.mark(prediction, e) == "extrapolated" for e in prediction.predictions)
    return f" * is extrapolated past the {prediction.machine.ranks:,} ranks calibrated." * is_marked


def estimates(prediction: Prediction) -> Table:
    listed = prediction.points[0]
    rows = [
        [
            series_name(e) + " (ruled out)" * bool(e.problem),
            *_figures(prediction, e),
            *[e.variant.flags if e.variant else ""],
        ]
        for e in listed
    ]
    has_variants = any(e.variant for e in listed)
    header = ["strategy", *_FIGURES, *["best to the same loss"] * has_variants]
    rows = [row[: len(header)] for row in rows]
    return Table("Every estimate." + _stars(prediction), header, rows, 1, listed.index(prediction.best))


def terms(prediction: Prediction) -> Table:
    listed = prediction.points[0]
    rows = [
        [series_name(e), number(e.ranks), *map(duration, parts(e).values()), number(e.supersteps), size(e.h_bytes)]
        for e in listed
    ]
    header = ["strategy", "ranks", *parts(listed[0]), "supersteps", "h"]
    return Table("The parts of each total.", header, rows, 1, listed.index(prediction.best))


def sweep(prediction: Prediction) -> Table:
    picks = [recommended(point, prediction.deadline) for point in prediction.points]
    rows = [
        [
            *map(number, e.parameters.values()),
            "none fits" if e.problem else series_name(e),
            number(e.ranks),
            duration(e.seconds.total),
            advice.span(e),
            number(e.core_hours),
            size(e.peak_memory_bytes),
        ]
        for e in picks
    ]
    header = [*picks[0].parameters, "strategy", "ranks", "time", "interval", "core-hours", "memory"]
    return Table("What is recommended at each point.", header, rows, len(picks[0].parameters) + 1)


def isoefficiency(findings: Findings) -> Table:
    ranks = [count for count, _ in next(iter(findings.isoefficiency.values()))]
    rows = [
        [name, *("never" if least is None else number(least) for _, least in own)]
        for name, own in findings.isoefficiency.items()
    ]
    caption = (
        f"The least {findings.size} at which a strategy is {EFFICIENCY:.0%} efficient, against itself on one rank."
    )
    return Table(caption, ["strategy", *(f"{count:,} ranks" for count in ranks)], rows)


def sensitivity(findings: Findings) -> Table:
    rows = [[name, percent(factor - 1)] for name, factor in findings.sensitivity.items()]
    return Table("What doubling each does to the recommended run's time.", ["doubled", "time"], rows, 1, 0)


def supersteps(prediction: Prediction, most: int = 60) -> Table:
    best = prediction.best
    classes = planned_classes(prediction.machine, best.ranks, best.gpu_ranks)
    program = from_json(prediction.formulas[best.strategy])
    steps = predicted_times(program, prediction.counts_of(best.choice), prediction.rates, classes)
    longest = set(sorted(steps, key=lambda label: -steps[label].seconds)[:most])
    shown = [*((label, times) for label, times in steps.items() if label in longest), ("all", total(steps))]
    rows = [
        [label, number(t.supersteps), size(t.h_bytes), *(duration(getattr(t, term)) for term in _TERMS)]
        for label, t in shown
    ]
    caption = f"The supersteps of {best}. Waiting is the part of w that the average rank is idle."
    return Table(caption, ["superstep", "times", "h", *_TERMS.values()], rows, 1, len(rows) - 1)


def counts(prediction: Prediction, columns: dict[str, StoredCounts]) -> Table:
    def cell(value: float | list[float] | None) -> str:
        return "" if value is None else f"{number(sum(value))} in all" if isinstance(value, list) else number(value)

    rows = [
        [symbol, meaning, *(cell(own.get(symbol)) for own in columns.values())]
        for symbol, meaning in prediction.symbols.items()
        if any(symbol in own for own in columns.values())
    ]
    return Table("The symbols of the formulas.", ["symbol", "meaning", *columns], rows, 2)


def errors(comparison: Comparison) -> Table:
    rows = [
        [case.name, series_name(case.estimate), number(case.run.ranks)]
        + [
            duration(t)
            for t in (case.estimate.seconds.algorithm, total(case.with_true_counts).seconds, case.run.seconds.algorithm)
        ]
        + [
            percent(case.error),
            *map(percent, case.causes.values()),
            case.cause or "",
            "held" if case.interval_held else "missed",
        ]
        for case in comparison.cases
    ]
    header = ["run", "strategy", "ranks", "predicted", "with true counts", "measured", "error"]
    caption = (
        "The algorithm's time, and its error in four parts: the pilot's wrong counts, the profile's wrong rates, "
        "the ranks' waiting for the slowest, and the exchanges."
    )
    return Table(caption, [*header, *comparison.cases[0].causes, "cause", "interval"], rows, 2)


def phases(case: Case) -> Table:
    rows = [
        [
            name,
            *(duration(getattr(side.seconds, phase)) for phase in _PHASES),
            number(side.supersteps),
            size(side.h_bytes),
            size(side.peak_memory_bytes),
        ]
        for name, side in (("predicted", case.estimate), ("measured", case.run))
    ]
    return Table("By phase.", ["", *_PHASES.values(), "supersteps", "h", "memory a rank"], rows)


def labels(case: Case) -> list[str]:
    """In the order of the side that has more."""
    return list(
        dict.fromkeys(k for side in sorted((case.measured, case.predicted), key=len, reverse=True) for k in side)
    )


def measured_supersteps(case: Case) -> Table:
    pairs = [(k, case.predicted.get(k, Times()), case.measured.get(k, Times())) for k in labels(case)]
    rows = [
        [label, f"{size(said.h_bytes)} / {size(seen.h_bytes)}"]
        + [f"{duration(getattr(said, term))} / {duration(getattr(seen, term))}" for term in _TERMS]
        for label, said, seen in [*pairs, ("all", total(case.predicted), total(case.measured))]
    ]
    caption = (
        "Predicted / measured. w is the slowest rank's work, and waiting the part of it that the average one was idle."
    )
    return Table(caption, ["superstep", "h", *_TERMS.values()], rows, 1, len(rows) - 1)
