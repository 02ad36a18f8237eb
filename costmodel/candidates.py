"""Arrange the estimates that a recommendation chooses among, for the tables, charts and sentences that describe them.

A *series* is the estimates of one strategy on one kind of device. An allocation's *size* is the cores that it holds:
those that it uses on one node, or all the cores of several nodes. Several placements of ranks may have one size.
"""

from collections.abc import Iterable, Sequence

from costmodel import recommendation
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.profile import Profile
from costmodel.words import plural


def series_name(estimate: Estimate) -> str:
    """Return the strategy's name, and say if all or some of the ranks have a GPU."""
    if estimate.gpu_ranks == 0:
        return estimate.strategy
    if estimate.gpu_ranks == estimate.ranks:
        return f"{estimate.strategy} on GPUs"
    return f"{estimate.strategy}, mixed"


def by_series(estimates: Iterable[Estimate]) -> dict[str, list[Estimate]]:
    """Group estimates by their `series_name`, and keep their order."""
    groups: dict[str, list[Estimate]] = {}
    for estimate in estimates:
        groups.setdefault(series_name(estimate), []).append(estimate)
    return groups


def fitting(estimates: Iterable[Estimate]) -> list[Estimate]:
    """Return the estimates of the runs that would finish."""
    return [estimate for estimate in estimates if not estimate.problem]


class Candidates:
    """The `estimates` of one job, or of one point of a sweep, on a `machine`.

    Attributes
    ----------
    counts_nodes
        Whether costs are node-hours. If all the estimates are for one node, they are core-hours.
    cost
        It returns an estimate's cost in those hours.
    baseline
        The quickest estimate on the smallest allocation that fits. Speedup and efficiency are measured against it.
    """

    def __init__(self, estimates: Sequence[Estimate], machine: Profile) -> None:
        self.estimates = estimates
        self.machine = machine
        self.counts_nodes = recommendation.counts_nodes(estimates)
        self.cost = recommendation.cost_function(estimates)
        self.baseline = recommendation.smallest(estimates)
        busiest_node = max(estimate.ranks_per_node * estimate.threads for estimate in estimates)
        self._node_cores = max(machine.node_cores, busiest_node)

    @staticmethod
    def of(prediction: PredictionRecord) -> "Candidates":
        """Return the candidates for a prediction's recommendation, which are those of its first point."""
        return Candidates(prediction.points[0], prediction.machine)

    @property
    def cost_name(self) -> str:
        return "node-hours" if self.counts_nodes else "core-hours"

    def speedup(self, estimate: Estimate) -> float:
        return self.baseline.seconds.total / estimate.seconds.total if estimate.seconds.total else 1.0

    def efficiency(self, estimate: Estimate) -> float:
        return self.cost(self.baseline) / self.cost(estimate) if self.cost(estimate) else 1.0

    def size(self, estimate: Estimate) -> int:
        return estimate.cores if estimate.nodes == 1 else estimate.nodes * self._node_cores

    @property
    def sizes(self) -> list[int]:
        """The sizes of all allocations, in order."""
        return sorted({self.size(estimate) for estimate in self.estimates})

    def size_text(self, size: float) -> str:
        """Write a size as nodes, or as cores if it is a part of one node."""
        if self.counts_nodes and size >= self._node_cores:
            return plural(round(size / self._node_cores), "node")
        return plural(round(size), "core")

    def curve(self, estimates: Iterable[Estimate]) -> list[Estimate]:
        """Return one of these estimates for each size, in order. It is the quickest that fits, if any does."""
        by_size: dict[int, list[Estimate]] = {}
        for estimate in estimates:
            by_size.setdefault(self.size(estimate), []).append(estimate)
        return [recommendation.quickest(by_size[size]) for size in sorted(by_size)]

    @property
    def curves(self) -> dict[str, list[Estimate]]:
        """The `curve` of each series."""
        return {name: self.curve(estimates) for name, estimates in by_series(self.estimates).items()}
