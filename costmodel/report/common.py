"""What the reports of a prediction and of a comparison have in common: some wording, and the machine's section."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from costmodel.allocation_words import is_past_calibration
from costmodel.candidates import Candidates
from costmodel.measuring import StepTimes
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.report.blocks import Paragraph, ReportBlock, ReportSection
from costmodel.report.charts import BLUE, GREEN, ORANGE, log_axis
from costmodel.words import size

COMPUTING = "computing (w)"
SENDING = "sending (h·g)"
SYNCHRONISING = "synchronising (ℓ)"
TERM_NAMES = (COMPUTING, SENDING, SYNCHRONISING, "waiting")
TERM_COLOURS = {COMPUTING: BLUE, SENDING: ORANGE, SYNCHRONISING: GREEN}
MOST_LABELS = 60
"""A table or a chart by superstep shows at most so many labels."""


def term_seconds(times: StepTimes) -> tuple[float, float, float, float]:
    """Return the seconds that belong under the `TERM_NAMES`."""
    return times.w, times.hg, times.latency, times.waiting


def signed_percent(fraction: float) -> str:
    """Write a relative change.

    >>> signed_percent(0.25), signed_percent(-0.5), signed_percent(0.001)
    ('+25%', '−50%', '0%')
    """
    if round(fraction, 2) == 0:
        return "0%"
    return f"{fraction:+.0%}".replace("-", "−")


def allocation_axis(axes: Axes, candidates: Candidates) -> None:
    """Make the x axis show the sizes of allocations, as cores within a node and as nodes past that."""
    log_axis(axes, "x", lambda size: candidates.size_text(size).replace(" ", "\n"), ticks=candidates.sizes)
    axes.tick_params(axis="x", labelsize=8)


def caveat(prediction: PredictionRecord, discussed: Sequence[Estimate]) -> str:
    """Say what the predicted figures rest on. `discussed` has the estimates that the report shows."""
    machine = prediction.machine
    if machine.nominal:
        sentences = [f"Predictions are for the nominal machine '{machine.host}', and not for a calibrated one."]
    else:
        sentences = [f"Predictions are from a profile of '{machine.host}'."]
    if machine.overrides:
        sentences.append(f"It was changed by {', '.join(machine.overrides)}.")
    if any(is_past_calibration(machine, estimate) for estimate in discussed):
        sentences.append("They are extrapolated for allocations larger than those calibrated.")
    if prediction.basis == "stand-in":
        sentences.append("The work was estimated on a stand-in for the data.")
    return " ".join(sentences)


def warning_paragraphs(prediction: PredictionRecord) -> list[Paragraph]:
    """Return a paragraph for each of the prediction's warnings."""
    return [Paragraph(f"Warning: {warning}.", "warning") for warning in prediction.warnings]


def job_title(prediction: PredictionRecord) -> str:
    """Return the algorithm and the data's name, or a sketch's title."""
    if prediction.is_sketch:
        return prediction.algorithm
    return f"{prediction.algorithm} on {prediction.data.name}"


def job_note(prediction: PredictionRecord) -> Paragraph:
    """Return a line with the job's options, its data and its pilot, or with a sketch's parameters."""
    if prediction.is_sketch:
        return Paragraph(" · ".join(f"{name} = {value}" for name, value in prediction.options.items()), "note")
    facts = [f"{name.replace('_', ' ')} {value}" for name, value in prediction.options.items()]
    data = prediction.data
    facts.append(f"{size(data.bytes)} read as {data.read_as}" if data.bytes else data.read_as)
    if prediction.pilot:
        facts.append(str(prediction.pilot))
    return Paragraph(" · ".join(facts), "note")


def machine_section(prediction: PredictionRecord) -> ReportSection:
    """Return the section that describes the machine's profile."""
    machine = prediction.machine
    blocks: list[ReportBlock] = [Paragraph(line) for line in str(machine).splitlines()]
    if machine.created:
        blocks.append(Paragraph(f"calibrated {machine.created}", "note"))
    return ReportSection("Machine", blocks)
