"""The section of a report that gives each strategy's formulas.

A strategy's author *states* a short formula. If its pilot made dry runs, the rest of its cost was *inferred* from them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from costmodel.allocation_words import configuration_text
from costmodel.expressions import Expr, parse, u
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.program import Program, Superstep
from costmodel.program_json import from_json
from costmodel.recommendation import quickest
from costmodel.records import StoredCounts
from costmodel.report.blocks import ListedStep, Paragraph, ReportBlock, ReportSection, ReportTable, SuperstepListing
from costmodel.traced import ByRanks, TracedLabel
from costmodel.typesetting import with_decimals
from costmodel.words import number, plural

_ABOUT_INFERRED = (
    "These formulas were fitted to runs of the strategy on samples. The work is a rank's in all the supersteps of a "
    "label together, and the busiest rank does that times the imbalance. h is that of the mean superstep. A label that "
    "has no exchange here has the stated one, or none."
)


class Subject(NamedTuple):
    """An estimate that a report discusses, and the columns of values that its symbols are shown with."""

    estimate: Estimate
    count_columns: Mapping[str, StoredCounts]


def formulas_section(prediction: PredictionRecord, subjects: Sequence[Subject]) -> ReportSection:
    """Return the section with each strategy's formulas and their symbols.

    A strategy is shown for the first of the `subjects` that has it. Any other is folded, and is shown for its quickest
    allocation. A sketch's strategies share their symbols, so they have one table.
    """
    blocks: list[ReportBlock] = [Paragraph(_introduction(prediction))]
    for strategy in prediction.formulas:
        own_subjects = [subject for subject in subjects if subject.estimate.strategy == strategy]
        estimates = [estimate for estimate in prediction.points[0] if estimate.strategy == strategy]
        if own_subjects:
            blocks.append(ReportSection(strategy, _strategy_blocks(prediction, own_subjects[0])))
        elif estimates:
            estimate = quickest(estimates)
            subject = Subject(estimate, {"value": estimate.counts})
            blocks.append(ReportSection(strategy, _strategy_blocks(prediction, subject), is_folded=True))
    if prediction.is_sketch:
        blocks += _symbols_tables(prediction, subjects[0])
    return ReportSection("Formulas", blocks)


def _introduction(prediction: PredictionRecord) -> str:
    text = (
        "A superstep costs w + h·g + ℓ, for computing, sending and synchronising. w adds up each kernel's counts times "
        "the machine's rates, and h is the most bytes that one rank sends or receives. There are p ranks."
    )
    if prediction.is_sketch:
        return f"{text} A rate r is the time of one unit of work. The whole time is written with one g and one ℓ."
    if prediction.sketch:
        return f"{text} These formulas were inferred from runs of the algorithm on samples, and sketch.toml has them."
    return f"{text} s is the fraction of the data that one of them holds."


def _strategy_blocks(prediction: PredictionRecord, subject: Subject) -> list[ReportBlock]:
    """Return what is stated of a strategy, then its symbols, and then what was inferred for the subject's ranks."""
    strategy = subject.estimate.strategy
    ranks = subject.estimate.ranks
    program = from_json(prediction.formulas[strategy])
    stated = from_json(prediction.stated[strategy]) if strategy in prediction.stated else program
    totals = _totals(prediction, strategy, stated.on(ranks))

    has_gpus = any(estimate.gpu_ranks for estimate in prediction.predictions)
    stated_steps = []
    inferred_steps = []
    for loops, step in program.on(ranks).walk():
        if isinstance(step, TracedLabel):
            inferred_steps.append(_inferred_step(step))
        else:
            stated_steps.append(_stated_step(loops, step, has_gpus))

    blocks: list[ReportBlock] = [Paragraph(f"{name} =", formula=formula) for name, formula in totals.items()]
    if strategy in prediction.printed:
        name, paper_formula = prediction.printed[strategy]
        blocks.append(Paragraph(f"In the paper, and in its symbols, {name} =", formula=parse(paper_formula)))
    if stated_steps:
        blocks.append(SuperstepListing(stated_steps))
    if not prediction.is_sketch:
        blocks += _symbols_tables(prediction, subject)
    if inferred_steps:
        title = f"{strategy}, as inferred for {_range_text(program, ranks)}"
        inferred: list[ReportBlock] = [Paragraph(_ABOUT_INFERRED, "note"), SuperstepListing(inferred_steps)]
        blocks.append(ReportSection(title, inferred, is_folded=True))
    return blocks


def _totals(prediction: PredictionRecord, strategy: str, stated: Program) -> dict[str, Expr]:
    """Return the totals of what is stated, by their names. Only a sketch's whole cost is short enough to read."""
    if prediction.is_sketch:
        return {"time": stated.plain_cost}
    if strategy not in prediction.stated:
        return {"supersteps": stated.supersteps, "bytes (h)": stated.h}
    if stated.supersteps == 0:
        return {}
    return {"stated supersteps": stated.supersteps, "their bytes (h)": stated.h}


def _stated_step(loops: str, step: Superstep, has_gpus: bool) -> ListedStep:
    """Return a superstep's formulas. Without GPUs, work that has no calls where u is 0 is left out."""
    work = [(work.kernel, work.units) for work in step.work if has_gpus or work.calls.xreplace({u: 0}) != 0]
    label = step.label.replace("{", "").replace("}", "")
    return ListedStep(label, loops, work, step.collective, step.h_bytes)


def _inferred_step(step: TracedLabel) -> ListedStep:
    work = []
    for each in step.work:
        units = {unit: with_decimals(amount) for unit, amount in each.units.items() if amount != 0}
        work.append((each.kernel, units or {"calls": with_decimals(each.calls)}))
    supersteps = with_decimals(step.times) if step.exchange else None
    imbalance = None if step.imbalance == 1 else with_decimals(step.imbalance)
    return ListedStep(step.label, "", work, step.collective, with_decimals(step.h_bytes), supersteps, imbalance)


def _range_text(program: Program, ranks: int) -> str:
    """Write the range of ranks for which a program has the same formulas as for `ranks`."""
    starts = [first_ranks for first_ranks, _ in program.ranges] if isinstance(program, ByRanks) else []
    first = max((start for start in starts if start <= ranks), default=1)
    last = min((start - 1 for start in starts if start > ranks), default=None)
    if last is None:
        return f"{first:,} or more ranks"
    return plural(first, "rank") if first == last else f"{first:,} to {last:,} ranks"


def _symbols_tables(prediction: PredictionRecord, subject: Subject) -> list[ReportTable]:
    """Return the table of the symbols that have a value in the subject, or no table if none has."""
    rows = []
    for symbol, meaning in prediction.symbols.items():
        values = [counts.get(symbol) for counts in subject.count_columns.values()]
        if any(value is not None for value in values):
            rows.append([symbol, meaning, *map(_count_text, values)])
    if not rows:
        return []
    caption = f"The symbols of the formulas, for {configuration_text(subject.estimate)}."
    return [ReportTable("symbols", caption, ["symbol", "meaning", *subject.count_columns], rows, n_text_columns=2)]


def _count_text(count: float | list[float] | None) -> str:
    if count is None:
        return ""
    if isinstance(count, list):
        return f"{number(sum(count))} in all"
    return number(count)
