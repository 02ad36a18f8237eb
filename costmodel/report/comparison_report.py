"""What the report of a comparison says: how far a prediction was from each run, and why.

The *true counts* are the values that a formula's symbols had in a run, where the prediction had a pilot's estimates.
The *priced* trace is the run's own amounts of work and of bytes, at the rates of the prediction.
"""

from collections.abc import Sequence
from statistics import median

from costmodel.allocation_words import (
    PLACEMENT_HEADER,
    configuration_text,
    interval_text,
    placement_cells,
    star_note,
    starred,
)
from costmodel.candidates import series_name
from costmodel.comparison import CAUSES, ComparedRun
from costmodel.measuring import StepTimes, total
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.ranking import TIE, Ranking
from costmodel.records import RunRecord
from costmodel.report import common
from costmodel.report import comparison_figures as figures
from costmodel.report.blocks import Paragraph, ReportBlock, ReportSection, ReportTable
from costmodel.report.common import signed_percent
from costmodel.report.formulas import Subject, formulas_section
from costmodel.words import duration, number, plural, size

MOST_DRAWN = 6
"""If there are more runs, only so many of those with the largest errors get charts of their own."""
_MOST_UNFOLDED = 2
_MOST_WARNINGS = 5
"""A run's section names at most so many miscounted units, and so many labels whose traffic is wrong."""
_NOT_AVAILABLE = "n/a"

_EXPLANATIONS = {
    "rates": (
        "the rates: the work that was done took {amount} time than the machine's profile gives. "
        "bspmine calibrate --from corrects them."
    ),
    "imbalance": "imbalance: the ranks waited {amount} for the slowest than predicted. See the timeline.",
    "network": "the network: the exchanges took {amount} time than predicted. Calibrate on the run's nodes.",
}
_WRONG_COUNTS = {
    # By the prediction's basis.
    "data": "wrong counts: the data needed {amount} work than the pilot estimated from its sample.",
    "stand-in": "wrong counts: the data needed {amount} work than its stand-in. Predict from the data itself.",
    "sketch": "wrong counts: the sketch's parameters are not those of the run. Set them with --param.",
}


def comparison_report(prediction: PredictionRecord, cases: Sequence[ComparedRun]) -> ReportSection:
    """Return the report. It opens with the errors of all runs, and then has a section for each."""
    worst_first = sorted(cases, key=lambda case: abs(case.error), reverse=True)
    worst = worst_first[0]
    drawn = [case.name for case in worst_first[:MOST_DRAWN]]
    is_folded = len(cases) > _MOST_UNFOLDED
    subjects = [
        Subject(case.estimate, {"predicted": case.estimate.counts, "true": case.run.counts}) for case in worst_first
    ]
    blocks: list[ReportBlock] = [
        Paragraph(_verdict(prediction, cases, worst), "lead"),
        *common.warning_paragraphs(prediction),
        common.job_note(prediction),
        _errors_table(prediction, cases),
        _causes_table(cases),
        *_memory_tables(cases),
        *_ranking_blocks(prediction, cases),
        figures.scaling(prediction, cases),
        ReportSection("The runs", [_run_section(case, case.name in drawn, is_folded) for case in cases]),
        formulas_section(prediction, subjects),
        common.machine_section(prediction),
    ]
    caveat = common.caveat(prediction, [case.estimate for case in cases])
    if any(case.run.simulated for case in cases):
        caveat += " In a simulated run, the start-up and the exchanges are modelled."
    return ReportSection(f"Predicted and measured: {common.job_title(prediction)}", blocks, caveat=caveat)


def _explanation(prediction: PredictionRecord, case: ComparedRun, cause: str) -> str:
    """Say what went wrong. The main cause always has the sign of the whole error."""
    amount = "more" if case.error < 0 else "less"
    if cause == "counts":
        return _WRONG_COUNTS.get(prediction.basis, _WRONG_COUNTS["data"]).format(amount=amount)
    if cause != "formula":
        return _EXPLANATIONS[cause].format(amount=amount)
    fault = case.main_miscount or f"the run did {amount} work or exchanging than it gives"
    if case.run.strategy in prediction.stated:
        return f"the formula: {fault}. What is not stated was inferred from samples, which may differ from the whole."
    return f"the formula: {fault}."


def _verdict(prediction: PredictionRecord, cases: Sequence[ComparedRun], worst: ComparedRun) -> str:
    sentences = []
    subject = "The algorithm"
    if len(cases) > 1:
        median_error = median(abs(case.error) for case in cases)
        n_held = sum(case.interval_held for case in cases)
        sentences.append(
            f"Over {len(cases)} runs, the median error in the algorithm's time was {median_error:.0%}, "
            f"and the total was within the predicted range in {n_held} of them."
        )
        subject = "In the worst case, the algorithm"
    sentences.append(
        f"{subject} took {duration(worst.run.seconds.algorithm)} with {configuration_text(worst.run.configuration)}, "
        f"where {duration(worst.estimate.seconds.algorithm)} was predicted: an error of {signed_percent(worst.error)}."
    )
    if worst.cause:
        sentences.append(f"The main cause is {_explanation(prediction, worst, worst.cause)}")
        sentences += map(_sentence, worst.limits())
    n_simulated = sum(case.run.simulated for case in cases)
    if n_simulated:
        sentences.append(
            f"This includes {plural(n_simulated, 'simulated run')}, in which the ranks' work was measured and the "
            "start-up and the exchanges were modelled."
        )
    return " ".join(sentences)


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."


def _run_name(case: ComparedRun) -> str:
    return f"{case.name} (simulated)" if case.run.simulated else case.name


def _errors_table(prediction: PredictionRecord, cases: Sequence[ComparedRun]) -> ReportTable:
    rows = [
        [
            _run_name(case),
            series_name(case.estimate),
            *placement_cells(case.run.configuration),
            starred(duration(case.estimate.seconds.algorithm), prediction.machine, case.estimate),
            duration(case.run.seconds.algorithm),
            signed_percent(case.error),
            "yes" if case.interval_held else "no",
        ]
        for case in cases
    ]
    header = ["run", "strategy", *PLACEMENT_HEADER, "predicted", "measured", "error", "total within range"]
    caption = (
        "The algorithm's time, without start-up, reading and writing. The error is a fraction of the measured time."
    )
    caption += f" {star_note(prediction.machine, [case.estimate for case in cases])}"
    return ReportTable("errors", caption.rstrip(), header, rows, n_text_columns=2)


def _causes_table(cases: Sequence[ComparedRun]) -> ReportTable:
    rows = []
    for case in cases:
        with_true_counts = duration(total(case.with_true_counts).seconds) if case.with_true_counts else _NOT_AVAILABLE
        times = [with_true_counts, duration(total(case.priced).seconds)]
        causes = case.causes
        parts = [signed_percent(causes[name]) if name in causes else _NOT_AVAILABLE for name in CAUSES]
        rows.append([_run_name(case), *times, *parts, signed_percent(case.error), case.cause or ""])
    header = ["run", "predicted with true counts", "priced trace", *CAUSES, "error", "main cause"]
    caption = (
        "The error in five parts that add up to it: wrong counts from the pilot, wrong amounts of work and of bytes "
        "from the formula, wrong rates for the work, the ranks' waiting for the slowest, and the exchanges. "
        "The priced trace is what the run really did, at the predicted rates."
    )
    if any(case.missing_count for case in cases):
        caption += " Where a run lacks a true count, the formula's part includes that of the counts."
    return ReportTable("causes", caption, header, rows)


def _memory_tables(cases: Sequence[ComparedRun]) -> list[ReportTable]:
    """Return the table of the runs whose peak memory can be compared, or no table if there are none."""
    rows = []
    for case in cases:
        if case.memory_error is not None:
            sizes = [size(case.estimate.peak_memory_bytes), size(case.run.peak_memory_bytes)]
            rows.append([_run_name(case), *sizes, signed_percent(case.memory_error)])
    header = ["run", "predicted", "measured", "error"]
    return [ReportTable("memory", "The peak memory of the largest rank.", header, rows)] if rows else []


def _ranking_blocks(prediction: PredictionRecord, cases: Sequence[ComparedRun]) -> list[ReportBlock]:
    """Say whether the predicted ranking held, and list it. Runs of one configuration have no ranking."""
    ranking = Ranking.of(prediction, cases)
    if ranking is None:
        return []
    rows = []
    for run in ranking.runs:
        name = series_name(run.estimate) + (" (recommended)" if run == ranking.recommended else "")
        times = [duration(run.estimate.seconds.total), duration(run.seconds)]
        place = 1 + sum(other.seconds < run.seconds for other in ranking.runs)
        over_quickest = signed_percent(run.seconds / ranking.quickest.seconds - 1)
        rows.append([name, *placement_cells(run.estimate), *times, str(place), over_quickest, number(run.cost)])
    header = ["strategy", *PLACEMENT_HEADER, "predicted", "measured", "place", "over the quickest", ranking.cost_name]
    caption = (
        "The total times in their predicted order. Several runs of one configuration count with their median. "
        f"Times within {TIE:.0%} of each other are a tie."
    )
    highlighted_row = ranking.runs.index(ranking.recommended) if ranking.recommended else None
    table = ReportTable("ranking", caption, header, rows, 1, highlighted_row, n_key_numbers=len(PLACEMENT_HEADER))
    return [Paragraph(str(ranking), "plain" if ranking.held else "warning"), table]


def _run_section(case: ComparedRun, has_charts: bool, is_folded: bool) -> ReportSection:
    # The side that has more labels gives their order.
    sides = sorted((case.measured, case.predicted), key=len, reverse=True)
    labels = list(dict.fromkeys(label for side in sides for label in side))

    blocks: list[ReportBlock] = [_phases_table(case), _checks_paragraph(case), *_formula_warnings(case)]
    if case.run.nodes != case.estimate.nodes:
        nodes = f"The run was on {plural(case.run.nodes, 'node')}, and the estimate is for {case.estimate.nodes:,}."
        blocks.append(Paragraph(nodes, "warning"))
    if has_charts:
        blocks.append(figures.timeline(case.trace))
        blocks.append(figures.supersteps(case, labels[: common.MOST_LABELS]))
    blocks.append(_supersteps_table(case, labels))
    return ReportSection(f"{case.name}: {case.run.title}", blocks, is_folded)


def _phases_table(case: ComparedRun) -> ReportTable:
    def cells(side: Estimate | RunRecord) -> list[str]:
        times = map(duration, vars(side.seconds).values())
        return [*times, number(side.supersteps), size(side.h_bytes), size(side.peak_memory_bytes)]

    header = ["", "start-up", "read", "algorithm", "write", "total", "supersteps", "bytes (h)", "memory a rank"]
    rows = [["predicted", *cells(case.estimate)], [case.run.how_timed, *cells(case.run)]]
    return ReportTable("phases", f"The phases of {case.name}.", header, rows)


def _checks_paragraph(case: ComparedRun) -> Paragraph:
    """Say whether the interval held, and that the formula is exact if it is."""
    side = "within" if case.interval_held else "outside"
    interval = interval_text(case.estimate)
    subject = "The run" if case.seconds == case.run.seconds.total else "The phases that were predicted"
    text = f"{subject} took {duration(case.seconds)}, which is {side} the predicted range of {interval}."
    if case.formula_is_exact:
        text += " With the true counts, the stated formula gives exactly the traced supersteps and bytes."
    return Paragraph(text, "plain" if case.interval_held else "warning")


def _formula_warnings(case: ComparedRun) -> list[Paragraph]:
    """Return a warning for each of the formula's worst faults, and for the causes that cannot be told apart."""
    opening = "With the pilot's counts" if case.missing_count else "Even with the true counts"
    sentences = [_sentence(clause) for clause in case.limits()]
    sentences += [f"With the true counts, {mismatch}." for mismatch in (case.mismatches or [])[:_MOST_WARNINGS]]
    sentences += [f"{opening}, {miscount}." for miscount in case.miscounts[:_MOST_WARNINGS]]
    return [Paragraph(sentence, "warning") for sentence in sentences]


def _supersteps_table(case: ComparedRun, labels: list[str]) -> ReportTable:
    def row(label: str, predicted: StepTimes, priced: StepTimes, measured: StepTimes) -> list[str]:
        pairs = zip(common.term_seconds(predicted), common.term_seconds(measured), strict=True)
        times = [" / ".join(map(duration, pair)) for pair in pairs]
        return [label, f"{size(predicted.h_bytes)} / {size(measured.h_bytes)}", *times, duration(priced.w)]

    sides = (case.predicted, case.priced, case.measured)
    rows = [row(label, *(side.get(label, StepTimes()) for side in sides)) for label in labels]
    rows.append(row("all", *map(total, sides)))
    caption = (
        f"The supersteps of {case.name}, as predicted / {case.run.how_timed}. Computing is the slowest rank's work, "
        "and waiting is the part of it in which the average rank was idle. "
        "The priced work is the traced work at the predicted rates."
    )
    header = ["superstep", "bytes (h)", *common.TERM_NAMES, "priced work"]
    return ReportTable("supersteps", caption, header, rows, highlighted_row=len(rows) - 1)
