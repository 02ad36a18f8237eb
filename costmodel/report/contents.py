"""What each report says, as blocks that HTML, Markdown and LaTeX set in their own ways."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from costmodel import advice
from costmodel.comparison import Case, Comparison
from costmodel.expressions import Expr, parse, u
from costmodel.program import Superstep, from_json
from costmodel.records import Crossing, Findings, Prediction, StoredCounts
from costmodel.report import figures, run_figures, tables
from costmodel.timing import total
from costmodel.words import duration, plural, size

MOST_DRAWN = 6
"""Of more runs, only so many of the worst predicted get figures of their own."""


@dataclass
class Text:
    """`kind` is "lead", "warning", "note", "command" or "plain". A `formula` follows the words."""

    words: str
    kind: str = "plain"
    formula: Expr = None


@dataclass
class Steps:
    """A strategy's supersteps as written, each with the words for its loops."""

    steps: list[tuple[str, Superstep]]


@dataclass
class Section:
    """`blocks` are texts, tables, charts, steps and sections."""

    title: str
    blocks: list[Any] = field(default_factory=list)
    is_folded: bool = False

    def each(self, kind: type) -> Iterator[Any]:
        for block in self.blocks:
            if isinstance(block, Section):
                yield from block.each(kind)
            elif isinstance(block, kind):
                yield block


def _about(prediction: Prediction) -> Text:
    options = [f"{name.replace('_', ' ')} {value}" for name, value in prediction.options.items()]
    if prediction.basis == "sketch":
        return Text(" · ".join(f"{name} = {value}" for name, value in prediction.options.items()), "note")
    data, pilot = prediction.data, prediction.pilot
    read = [f"{size(data.bytes)} read as {data.read_as}", str(pilot)] if pilot else [data.read_as]
    return Text(" · ".join([*options, *read]), "note")


def _title(prediction: Prediction) -> str:
    return prediction.algorithm + f" on {prediction.data.name}" * (prediction.basis != "sketch")


def prediction_report(prediction: Prediction) -> Section:
    best, (lead, *reasons) = prediction.best, advice.sentences(prediction)
    command, has_memory = advice.command(prediction), any(each.peak_memory_bytes for each in prediction.predictions)
    is_curve = len({each.ranks for each in prediction.predictions}) > 1
    blocks: list[Any] = [Text(lead, "lead"), *[Text(command or "", "command")] * bool(command)]
    blocks += [Text(" ".join(reasons))] * bool(reasons) + [
        Text(f"Warning: {each}.", "warning") for each in prediction.warnings
    ]
    every = Section("Every estimate", [tables.estimates(prediction)], True)
    blocks.append(_about(prediction))
    blocks.append(
        Section("Strategies and ranks", [tables.choices(prediction), *[figures.scaling(prediction)] * is_curve, every])
    )
    if best.parameters:
        blocks.append(
            Section("The sweep", [tables.sweep(prediction), *(figures.sweep(prediction, p) for p in best.parameters)])
        )
    in_seconds = Section("In seconds", [tables.terms(prediction)], True)
    blocks.append(
        Section("Where the time goes", [figures.breakdown(prediction), in_seconds, tables.supersteps(prediction)])
    )
    if has_memory:
        ruled_out = {name: [e for e in own if e.problem] for name, own in tables.series(prediction.points[0]).items()}
        notes = [
            Text(f"{name} is ruled out at p = {', '.join(str(e.ranks) for e in own)}. At the last, {own[-1].problem}.")
            for name, own in ruled_out.items()
            if own
        ]
        blocks.append(
            Section("Memory", [*[figures.memory(prediction)] * is_curve, *(notes or [Text("Nothing is ruled out.")])])
        )
    if prediction.findings:
        blocks += _findings(prediction.findings, len(prediction.formulas) > 1 and (is_curve or bool(best.parameters)))
    columns = {"value" if prediction.basis == "sketch" else f"for {best}": prediction.counts_of(best.choice)}
    return Section(f"Prediction: {_title(prediction)}", blocks + _ending(prediction, [best.strategy], columns))


def _findings(found: Findings, may_cross: bool) -> Iterator[Section]:
    if may_cross:
        texts = [_crossing(each) for each in found.crossings] or [Text("They keep their order over this range.")]
        if any(each.formula for each in found.crossings):
            texts.append(Text("A solution has no rounding, and one g, one ℓ and one rate r for each work.", "note"))
        yield Section("Where strategies cross", texts)
    if found.isoefficiency:
        yield Section("Isoefficiency", [tables.isoefficiency(found)])
    name, factor = next(iter(found.sensitivity.items()))
    lead = Text(f"Doubling {name} changes the time the most, by {tables.percent(factor - 1)}.")
    yield Section("What matters most", [lead, tables.sensitivity(found)])


def _crossing(found: Crossing) -> Text:
    if not found.formula:
        return Text(f"{advice.crossing(found)}.")
    return Text(f"{advice.crossing(found)}. They are level at {found.variable} =", formula=parse(found.formula))


def _ending(prediction: Prediction, shown: Sequence[str], counts: dict[str, StoredCounts]) -> list[Section]:
    about = (
        "A superstep costs w + h·g + ℓ. Its w adds up each kernel's counts times the machine's rates, and h is the "
        "most bytes that one rank sends or receives. There are p ranks"
    )
    about += "." if prediction.basis == "sketch" else ", and s is one's share of the data."
    on_gpu = any(each.gpu_ranks for each in prediction.predictions)
    formulas = [Section(name, _formulas(prediction, name, on_gpu), name not in shown) for name in prediction.formulas]
    machine = [Text(line) for line in str(prediction.machine).splitlines()]
    machine += [Text(f"calibrated {prediction.machine.created}", "note")] * bool(prediction.machine.created)
    return [
        Section("Formulas", [Text(about), *formulas, tables.counts(prediction, counts)]),
        Section("Machine", machine),
    ]


def _formulas(prediction: Prediction, strategy: str, on_gpu: bool) -> list[Any]:
    program, is_short = from_json(prediction.formulas[strategy]), prediction.basis == "sketch"
    steps = [
        (
            within,
            Superstep(step.label, [w for w in step.work if on_gpu or w.calls.xreplace({u: 0}) != 0], step.exchange),
        )
        for within, step in program.walk()
    ]
    totals = {"T": program.plain_cost} if is_short else {"supersteps": program.supersteps, "h": program.h}
    if printed := prediction.printed.get(strategy):
        totals[f"In the paper, and in its symbols, {printed[0]}"] = parse(printed[1])
    return [*(Text(f"{name} =", formula=formula) for name, formula in totals.items()), Steps(steps)]


def comparison_report(comparison: Comparison) -> Section:
    prediction, cases = comparison.prediction, comparison.cases
    worst = sorted(cases, key=lambda case: -abs(case.error))
    lead = _verdict(worst[0])
    if len(cases) > 1:
        typical = median(abs(case.error) for case in cases)
        lead = (
            f"Over {len(cases)} runs the algorithm's time was predicted within {typical:.0%} "
            f"in the median, and the interval held in {sum(case.interval_held for case in cases)}. The worst: {lead}"
        )
    drawn = [case.name for case in worst[:MOST_DRAWN]]
    runs = [_run(case, case.name in drawn, is_folded=len(cases) > 2) for case in cases]
    first = worst[0]
    columns = {
        f"from the pilot, for {first.run.choice}": prediction.counts_of(first.run.choice),
        "true": first.run.counts,
    }
    return Section(
        f"Predicted and measured: {_title(prediction)}",
        [
            Text(lead, "lead"),
            _about(prediction),
            tables.errors(comparison),
            run_figures.scaling(comparison),
            Section("The runs", runs),
            *_ending(prediction, [case.run.strategy for case in cases], columns),
        ],
    )


_CAUSES = {
    "counts": "wrong counts: the sample differs from the data; give the pilot more",
    "rates": "wrong rates: the kernels ran at another speed; calibrate --from learns it",
    "imbalance": "imbalance: the ranks' waiting for the slowest was not as predicted; see the timeline",
    "network": "the network: exchanges took another time; calibrate with the run's launcher and nodes",
}


def _verdict(case: Case) -> str:
    return (
        f"{case.run.choice} was predicted to take {duration(case.estimate.seconds.algorithm)} and took "
        f"{duration(case.run.seconds.algorithm)}, an error of {tables.percent(case.error)}."
    ) + (f" The cause is {_CAUSES[case.cause]}." if case.cause else "")


def _run(case: Case, is_drawn: bool, is_folded: bool) -> Section:
    exact, trace = total(case.with_true_counts), case.trace
    gives = "exactly" if case.formula_is_exact else f"{exact.supersteps:,} supersteps and {exact.h_bytes:,} bytes, not"
    words = (
        f"At {duration(case.seconds)}, it was {'within' if case.interval_held else 'outside'} the predicted interval "
        f"of {advice.span(case.estimate)}. With the true counts, the formula gives {gives} the traced "
        f"{plural(trace.supersteps, 'superstep')} and {plural(trace.h_bytes, 'byte')}."
    )
    charts = [run_figures.timeline(trace), run_figures.supersteps(case, tables.labels(case)[:60])] * is_drawn
    blocks = [tables.phases(case), Text(words, "plain" if case.interval_held and case.formula_is_exact else "warning")]
    return Section(f"{case.name}: {case.run.choice}", [*blocks, *charts, tables.measured_supersteps(case)], is_folded)
