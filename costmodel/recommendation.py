"""Choose among the estimates of one job: the recommended, the cheapest and the quickest.

An estimate *fits* if it has no `problem`. Only those that fit are chosen, unless none does.

A cluster hands out whole nodes, so an allocation's *size* is its nodes, and its *cost* is its node-hours. If all the
estimates are for one node, the size is the cores and the cost is the core-hours.
"""

from collections.abc import Callable, Sequence

from costmodel.prediction_record import Estimate

LEAST_EFFICIENCY = 0.5
"""Without a deadline, no allocation is recommended that is less efficient than this."""
WORTH_MORE_RANKS = 0.05
"""A larger allocation, or one with GPUs or threads, is recommended only if it saves this fraction of the time."""


def recommended(estimates: Sequence[Estimate], deadline: float | None = None) -> Estimate:
    """Return the quickest estimate that is efficient enough, or else the cheapest that is sure to meet a deadline.

    If none is sure to meet the deadline, the quickest of all is returned. An estimate that is nearly as quick as the
    quickest, and is smaller, takes its place.
    """
    fitting = _fitting(estimates)
    if deadline is not None:
        return cheapest_in_time(estimates, deadline) or smallest_of_quickest(fitting)
    cost = cost_function(estimates)
    most_cost = cost(smallest(estimates)) / LEAST_EFFICIENCY
    return smallest_of_quickest([estimate for estimate in fitting if cost(estimate) <= most_cost])


def quickest(estimates: Sequence[Estimate]) -> Estimate:
    """Return the estimate with the least time."""
    return min(_fitting(estimates), key=lambda estimate: (estimate.seconds.total, _resources(estimate)))


def cheapest(estimates: Sequence[Estimate]) -> Estimate:
    """Return the estimate with the least cost."""
    return _cheapest_of(_fitting(estimates), estimates)


def cheapest_in_time(estimates: Sequence[Estimate], deadline: float) -> Estimate | None:
    """Return the cheapest estimate whose whole interval is within the deadline, if there is one."""
    in_time = [estimate for estimate in estimates if not estimate.problem and estimate.interval[1] <= deadline]
    return _cheapest_of(in_time, estimates) if in_time else None


def smallest(estimates: Sequence[Estimate]) -> Estimate:
    """Return the quickest estimate on the smallest allocation that fits. Efficiency is measured against it."""
    by_nodes = counts_nodes(estimates)

    def size_and_time(estimate: Estimate) -> tuple[int, float]:
        return estimate.nodes if by_nodes else estimate.cores, estimate.seconds.total

    return min(_fitting(estimates), key=size_and_time)


def counts_nodes(estimates: Sequence[Estimate]) -> bool:
    """Return whether these estimates are sized in nodes and costed in node-hours, and not in cores and core-hours."""
    return any(estimate.nodes > 1 for estimate in estimates)


def smallest_of_quickest(estimates: Sequence[Estimate]) -> Estimate:
    """Return the estimate that takes the fewest resources, among those whose time is close to the least."""
    good_enough = quickest(estimates).seconds.total * (1 + WORTH_MORE_RANKS)
    close = [estimate for estimate in _fitting(estimates) if estimate.seconds.total <= good_enough]
    return min(close, key=lambda estimate: (_resources(estimate), estimate.seconds.total))


def _fitting(estimates: Sequence[Estimate]) -> Sequence[Estimate]:
    return [estimate for estimate in estimates if not estimate.problem] or estimates


def _resources(estimate: Estimate) -> tuple[int, int, int, int]:
    return estimate.nodes, estimate.cores, estimate.gpu_ranks, estimate.threads


def cost_function(estimates: Sequence[Estimate]) -> Callable[[Estimate], float]:
    """Return what gives the cost of one of these estimates, in node-hours or in core-hours."""
    if counts_nodes(estimates):
        return lambda estimate: estimate.node_hours
    return lambda estimate: estimate.core_hours


def _cheapest_of(candidates: Sequence[Estimate], estimates: Sequence[Estimate]) -> Estimate:
    cost = cost_function(estimates)
    return min(candidates, key=lambda estimate: (cost(estimate), _resources(estimate)))
