"""Split the error of a predicted time into its causes.

Two steps lead from a formula's time to the measured one. The *priced* trace has the run's own amounts of work and of
bytes, at the machine's predicted rates. So a formula is off it only by its amounts, and the measured time only by the
rates. In both steps, what comes of the ranks being unequal is set apart as imbalance.
"""

from statistics import median

from costmodel.measuring import StepTimes, total
from costmodel.trace import Trace

TimesByLabel = dict[str, StepTimes]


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
    seconds = 0.0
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
