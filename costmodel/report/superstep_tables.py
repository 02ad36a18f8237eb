"""The tables of the recommended run's supersteps: their times, and the g and ℓ of their exchanges."""

from collections.abc import Collection

from costmodel.allocation_words import configuration_text
from costmodel.measuring import StepTimes, total
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.profile import Profile
from costmodel.program import ANY_RANK, EvaluatedStep, Program
from costmodel.program_json import from_json
from costmodel.report.blocks import ReportTable
from costmodel.report.common import MOST_LABELS, TERM_NAMES, term_seconds
from costmodel.timing import StepTimer, planned_classes, predicted_times
from costmodel.words import duration, number, plural, size

_FIGURES_OF_EXCHANGES = ("g", "l", "latency")
"""These names of --set replace what was calibrated for the exchanges within a node."""


def superstep_tables(prediction: PredictionRecord) -> list[ReportTable]:
    """Return the table of times, and that of exchanges if ranks have any. Of many labels, the slowest are listed."""
    best = prediction.best
    profile = best.place(prediction.rates)
    program = from_json(prediction.formulas[best.strategy])
    by_label = predicted_times(program, best.counts, profile, planned_classes(profile, best.ranks, best.gpu_ranks))
    by_label = best.with_first_touch(by_label)
    slowest = set(sorted(by_label, key=lambda label: by_label[label].seconds, reverse=True)[:MOST_LABELS])
    tables = [_times_table(best, by_label, slowest)]
    if best.ranks > 1 and best.supersteps:
        tables.append(_exchanges_table(best, program, profile, slowest))
    return tables


def _times_table(best: Estimate, by_label: dict[str, StepTimes], shown: Collection[str]) -> ReportTable:
    listed = [(label, times) for label, times in by_label.items() if label in shown]
    if len(shown) < len(by_label):
        others = {label: times for label, times in by_label.items() if label not in shown}
        listed.append((f"{len(others):,} quicker ones", total(others)))
    listed.append(("all", total(by_label)))

    has_reading = total(by_label).reading > 0
    header = ["superstep", "exchanges", "bytes (h)", *TERM_NAMES]
    if has_reading:
        header.append("reading")
    rows = []
    for label, times in listed:
        row = [label, number(times.supersteps), size(times.h_bytes), *map(duration, term_seconds(times))]
        if has_reading:
            row.append(duration(times.reading))
        rows.append(row)
    caption = (
        f"The supersteps of {configuration_text(best)}, each summed over its repeats. "
        "Waiting is the part of computing in which the average rank is idle, so it adds no time."
    )
    return ReportTable("supersteps", caption, header, rows, highlighted_row=len(rows) - 1)


def _exchanges_table(best: Estimate, program: Program, profile: Profile, shown: Collection[str]) -> ReportTable:
    rank_class = planned_classes(profile, best.ranks, best.gpu_ranks)[0]
    timer = StepTimer(profile, best.ranks, rank_class)

    def seconds_of_one_run(step: EvaluatedStep) -> float:
        return timer.time(step._replace(times=1)).seconds

    on_gpu = int(rank_class.device == "gpu")
    counts = {**ANY_RANK, **best.counts, "p": best.ranks, "s": rank_class.largest_fraction, "u": on_gpu}
    by_exchange: dict[tuple[str, str, int], StepTimes] = {}
    for step in program.steps(counts, seconds_of_one_run):
        if step.collective and step.label in shown:
            key = (step.label, step.collective, step.ranks)
            by_exchange[key] = by_exchange.get(key, StepTimes()) + timer.time(step._replace(work=[]))

    rows = []
    for (label, collective, ranks), times in by_exchange.items():
        h = size(times.h_bytes / times.supersteps)
        g = f"{number(times.hg / times.h_bytes * 1e9)} ns" if times.h_bytes else ""
        latency = duration(times.latency / times.supersteps)
        rows.append([label, collective, _source(profile, collective, ranks), number(ranks), h, g, latency])
    header = ["superstep", "collective", "g and ℓ come from", "ranks", "bytes (h)", "a byte (g)", "latency (ℓ)"]
    caption = (
        "One exchange of each superstep, as the mean of its repeats. It takes h·g for sending and ℓ for synchronising. "
        "Both g and ℓ depend on the collective, its ranks and its bytes."
    )
    return ReportTable("exchanges", caption, header, rows, n_text_columns=3)


def _source(profile: Profile, collective: str, ranks: int) -> str:
    """Say where the time of an exchange among so many ranks comes from."""
    nodes = profile.nodes_for(ranks)
    if nodes > 1 and profile.network:
        return profile.network.source(collective, nodes)
    if profile.nominal:
        source = "the nominal figures of a node"
    elif ranks <= profile.ranks:
        source = f"calibration on up to {plural(profile.ranks, 'rank')}"
    else:
        source = f"calibration on up to {plural(profile.ranks, 'rank')}, extrapolated"
    changes = [override for override in profile.overrides if override.partition("=")[0] in _FIGURES_OF_EXCHANGES]
    if changes:
        source += f", with {' and '.join(changes)}"
    if nodes > 1 and ranks > profile.ranks:
        source += "; the network is left out"
    return source
