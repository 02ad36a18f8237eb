"""Split the error of a predicted time into its causes.

Two steps lead from a formula's time to the measured one. The *priced* trace has the run's own amounts of work and of
bytes, at the machine's predicted rates. So a formula is off it only by its amounts, and the measured time only by the
rates. In both steps, what comes of the ranks being unequal is set apart as imbalance.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from costmodel.expressions import Counts
from costmodel.measuring import StepTimes, total
from costmodel.prediction_record import FIRST_TOUCH
from costmodel.pricing import priced_times
from costmodel.profile import Profile
from costmodel.program import Program
from costmodel.timing import RankClass, predicted_times
from costmodel.trace import READ, TIMED, Trace

TimesByLabel = dict[str, StepTimes]

GUESSED_KERNELS = ("flops", "bytes", READ)
"""A sketch states work under these names in place of a program's kernels."""


def priced_beside(
    program: Program, counts: Counts, classes: Sequence[RankClass], trace: Trace, profile: Profile
) -> tuple[TimesByLabel, list[str]]:
    """Return the priced trace to set beside a formula, and the labels that have work which it could not price.

    A trace has no amounts for work outside its kernels. Nothing shows the formula to be wrong about such work, so it
    is priced as the formula has it.
    """
    timed_rates = [rate for rate in profile.kernels if rate.kernel == TIMED]
    other_rates = [rate for rate in profile.kernels if rate.kernel != TIMED]
    priced = priced_times(trace, replace(profile, kernels=other_rates))
    by_formula = predicted_times(program, counts, profile, classes)

    unpriced_labels = _guessed_labels(program, by_formula, trace)
    for label in unpriced_labels:
        stated = by_formula[label]
        priced[label] = replace(
            priced.get(label, StepTimes()), w=stated.w, waiting=stated.waiting, reading=stated.reading
        )
    if timed_rates:
        kernels_alone = replace(profile, kernels=other_rates + [rate.scaled(0) for rate in timed_rates])
        for label, in_kernels in predicted_times(program, counts, kernels_alone, classes).items():
            stated = by_formula[label]
            if label not in unpriced_labels and stated.w > in_kernels.w:
                outside = StepTimes(w=stated.w - in_kernels.w, waiting=stated.waiting - in_kernels.waiting)
                priced[label] = priced.get(label, StepTimes()) + outside
                unpriced_labels.append(label)
    return priced, unpriced_labels


def _guessed_labels(program: Program, by_formula: TimesByLabel, trace: Trace) -> list[str]:
    """Return the labels for which a sketch states flops or bytes, and the trace has no kernels to set against those."""
    steps = [step for _, step in program.on(len(trace.ranks)).walk()]
    if not any(work.kernel in GUESSED_KERNELS for step in steps for work in step.work):
        return []
    has_kernels = {label: any(totals.kernels for totals in by_rank) for label, by_rank in trace.by_label().items()}
    # If the trace has kernels at all, a label that it lacks is the formula's mistake.
    by_default = any(has_kernels.values())
    return [label for label in by_formula if not has_kernels.get(label, by_default)]


def imbalance_of_amounts(by_formula: TimesByLabel, priced: TimesByLabel) -> float:
    """Return the seconds by which a formula is off the priced trace because it divides the work wrongly."""
    seconds = 0.0
    for label in by_formula.keys() & priced.keys():
        stated = by_formula[label]
        traced = priced[label]
        if _mean_w(traced) > 0:
            divided_as_traced = _mean_w(stated) * traced.w / _mean_w(traced)
            # A formula may be right for the busiest rank, and say nothing of the others. That is no error.
            seconds += stated.w - median([stated.w, divided_as_traced, traced.w])
    return seconds


def error_of_rates(priced: TimesByLabel, measured: TimesByLabel, trace: Trace) -> float:
    """Return the seconds by which the priced work is off the same work at the speed that the ranks really had."""
    seconds = priced.get(FIRST_TOUCH, StepTimes()).w  # The trace has that time within its kernels.
    for label, by_rank in trace.by_label().items():
        at_rates = priced[label]
        mean_computing = sum(totals.computing for totals in by_rank) / len(trace.ranks)
        at_true_speed = mean_computing
        if _mean_w(at_rates) > 0:
            at_true_speed *= at_rates.w / _mean_w(at_rates)
        # Time outside the kernels may be spread more evenly than their work is.
        seconds += at_rates.w - min(at_true_speed, max(at_rates.w, measured[label].w))
    return seconds


def error_of_network(priced: TimesByLabel, measured: TimesByLabel) -> float:
    """Return the seconds by which the priced exchanges are off the measured ones."""
    at_rates = total(priced)
    timed = total(measured)
    return at_rates.hg + at_rates.latency - timed.hg - timed.latency


def _mean_w(times: StepTimes) -> float:
    return times.w - times.waiting
