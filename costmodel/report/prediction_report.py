"""What the report of a prediction says, and in which order. Its opening needs no knowledge of BSP."""

from collections.abc import Iterator
from itertools import groupby

from costmodel import advice
from costmodel.allocation_words import allocation_text, strategy_text
from costmodel.candidates import Candidates, by_series, fitting, series_name
from costmodel.commands import command
from costmodel.crossings import MARGIN
from costmodel.expressions import parse
from costmodel.prediction_record import Crossing, Estimate, Findings, PredictionRecord
from costmodel.recommendation import quickest
from costmodel.report import common
from costmodel.report import prediction_figures as figures
from costmodel.report import prediction_tables as tables
from costmodel.report.blocks import Paragraph, ReportBlock, ReportSection
from costmodel.report.formulas import Subject, formulas_section
from costmodel.report.superstep_tables import superstep_tables
from costmodel.words import number, plural


def prediction_report(prediction: PredictionRecord) -> ReportSection:
    """Return the report. It opens with the recommendation, and leaves out any section that has nothing to say."""
    best = prediction.best
    candidates = Candidates.of(prediction)
    blocks = _opening(prediction)
    blocks.append(_strategies_section(prediction, candidates))
    if best.parameters:
        charts = [figures.sweep(prediction, parameter) for parameter in best.parameters]
        blocks.append(ReportSection("The sweep", [tables.sweep(prediction), *charts]))
    blocks.append(_time_section(prediction, candidates))
    if any(estimate.peak_memory_bytes or estimate.problem for estimate in candidates.estimates):
        blocks.append(_memory_section(candidates))
    if prediction.findings:
        blocks += _findings_sections(prediction, candidates, prediction.findings)
    blocks.append(formulas_section(prediction, [Subject(best, {"value": best.counts})]))
    blocks.append(common.machine_section(prediction))
    return ReportSection(
        f"Prediction: {common.job_title(prediction)}", blocks, caveat=common.caveat(prediction, prediction.predictions)
    )


def _opening(prediction: PredictionRecord) -> list[ReportBlock]:
    recommendation, *reasons = advice.sentences(prediction)
    blocks: list[ReportBlock] = [Paragraph(recommendation, "lead")]
    run_command = command(prediction)
    if run_command:
        blocks.append(Paragraph(run_command, "command"))
    if not prediction.best.problem:
        blocks.append(tables.choices(prediction))
        reasons.append(advice.phases_sentence(prediction.best))
    if any(reasons):
        blocks.append(Paragraph(" ".join(reasons).strip()))
    blocks += common.warning_paragraphs(prediction)
    blocks.append(common.job_note(prediction))
    return blocks


def _strategies_section(prediction: PredictionRecord, candidates: Candidates) -> ReportSection:
    blocks: list[ReportBlock] = []
    if len(candidates.sizes) > 1:
        blocks.append(figures.scaling(prediction))
    if not prediction.best.problem:
        blocks.append(tables.quickest_of_each_series(candidates))
    blocks.append(ReportSection("Every estimate", [tables.every_estimate(candidates, prediction.best)], is_folded=True))
    return ReportSection("Strategies and allocations", blocks)


def _time_section(prediction: PredictionRecord, candidates: Candidates) -> ReportSection:
    introduction = Paragraph(
        "The algorithm runs in supersteps. In each, the ranks compute (w), synchronise (ℓ) and send (h·g). "
        "h is the most bytes that one rank sends or receives, and g is the time of a byte."
    )
    seconds = ReportSection("In seconds", [tables.parts_of_each_total(candidates, prediction.best)], is_folded=True)
    blocks: list[ReportBlock] = [introduction, figures.breakdown(candidates), seconds, *superstep_tables(prediction)]
    return ReportSection("Where the time goes", blocks)


def _memory_section(candidates: Candidates) -> ReportSection:
    blocks: list[ReportBlock] = []
    if len(candidates.sizes) > 1 and any(estimate.peak_memory_bytes for estimate in candidates.estimates):
        blocks.append(figures.memory(candidates))
    series = by_series(candidates.estimates)
    notes = [_ruled_out(candidates, name, each) for name, each in series.items() if fitting(each) != each]
    blocks += [Paragraph(note) for note in notes or ["Nothing is ruled out."]]
    return ReportSection("Memory", blocks)


def _ruled_out(candidates: Candidates, name: str, estimates: list[Estimate]) -> str:
    """Say how many of a series' estimates would not finish and why, and where it begins to fit."""
    ruled_out = [estimate for estimate in estimates if estimate.problem]
    largest = max(ruled_out, key=candidates.size)
    text = f"'{name}' is ruled out on {len(ruled_out):,} of its {plural(len(estimates), 'allocation')}."
    text += f" On {allocation_text(largest)}, {largest.problem}."
    if fitting(estimates):
        text += f" The smallest on which it fits is {allocation_text(candidates.curve(fitting(estimates))[0])}."
    return text


def _findings_sections(prediction: PredictionRecord, candidates: Candidates, findings: Findings) -> list[ReportSection]:
    sections = []
    has_a_range = len(candidates.sizes) > 1 or bool(findings.crossings)
    if len(prediction.formulas) > 1 and has_a_range and not prediction.best.problem:
        sections.append(_crossings_section(prediction, candidates, findings.crossings))
    if findings.isoefficiency:
        sections.append(ReportSection("How much data the ranks need", [tables.isoefficiency(prediction, findings)]))
    if findings.sensitivity and not prediction.best.problem:
        table = tables.sensitivity(findings)
        name, change = table.rows[0]
        largest = Paragraph(f"Doubling {name} changes the time by {change}, and no other doubling changes it more.")
        sections.append(ReportSection("What matters most", [largest, table]))
    return sections


def _crossings_section(
    prediction: PredictionRecord, candidates: Candidates, crossings: list[Crossing]
) -> ReportSection:
    stretches = []
    for name, group in groupby(_leaders(candidates), key=series_name):
        sizes = [candidates.size_text(candidates.size(estimate)) for estimate in group]
        stretches.append(f"'{name}' from {sizes[0]} to {sizes[-1]}" if len(sizes) > 1 else f"'{name}' on {sizes[0]}")
    leaders = f"The quickest strategy that fits, to within {MARGIN:.0%}, is {', then '.join(stretches)}."
    blocks: list[ReportBlock] = [Paragraph(leaders)]
    blocks += [_crossing_paragraph(prediction, crossing) for crossing in crossings]
    if any(crossing.formula for crossing in crossings):
        note = "A formula here ignores rounding, and has one g, one ℓ, and one rate r for each kind of work."
        blocks.append(Paragraph(note, "note"))
    return ReportSection("Where strategies cross", blocks)


def _leaders(candidates: Candidates) -> Iterator[Estimate]:
    """Yield the quickest estimate of each size that fits. A series keeps the lead until it is clearly beaten."""
    leader = None
    in_order = sorted(fitting(candidates.estimates), key=candidates.size)
    for _, group in groupby(in_order, key=candidates.size):
        estimates = list(group)
        challenger = quickest(estimates)
        holding = [estimate for estimate in estimates if leader and series_name(estimate) == series_name(leader)]
        is_close = holding and quickest(holding).seconds.total <= (1 + MARGIN) * challenger.seconds.total
        leader = quickest(holding) if is_close else challenger
        yield leader


def _crossing_paragraph(prediction: PredictionRecord, crossing: Crossing) -> Paragraph:
    value = number(crossing.at)
    if crossing.variable != "p":
        place = f"At {crossing.variable} = {value}, on {allocation_text(prediction.best)}"
    elif crossing.at > prediction.machine.per_node:
        place = f"At {value} ranks, with up to {prediction.machine.per_node:,} a node"
    else:
        place = f"At {value} ranks"
    sentence = f"{place}, {strategy_text(crossing.after)} overtakes {strategy_text(crossing.before)}."
    if not crossing.formula:
        return Paragraph(sentence)
    return Paragraph(f"{sentence} They cost the same at {crossing.variable} =", formula=parse(crossing.formula))
