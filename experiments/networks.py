"""How well do a few nodes' times of MPI's collectives predict those of many?

    python experiments/networks.py FOLDER [--renew-nominal]

FOLDER has a CSV for each machine, as `bspmine calibrate --collectives` takes it. docs/networks.md names their sources.
It prints the tables of that page. With --renew-nominal it also fits the networks of the nominal machines.
"""

import argparse
import json
import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from bspmine.machines import nominal
from bspmine.prediction.calibration import networks
from bspmine.prediction.calibration.benchmark_files import Measurements, Timing, read_measurements
from costmodel.curves import Curve
from costmodel.estimates import DEVIATIONS
from costmodel.network import FIGURES_ERROR, Interconnect

JUDGED_CALLS = ("allreduce", "allgatherv", "alltoallv")
LEAST_JUDGED_NODES = 16
NOMINAL_SOURCES = {
    "infiniband": (
        "archer2-ofi",
        (2, 8, 32, 128),
        "a fit to ARCHER2",
        "EPCC, github.com/ARCHER2-HPC/performance_ofi-ucx (CC0)",
    ),
    "gpu": ("leonardo", (512, 2048), "a fit to Leonardo", "HLC Lab, github.com/HLC-Lab/pico (MIT)"),
}
"""For each nominal machine: the file, the numbers of nodes that are fitted, the words for reports, and the credit."""
KNOT_OCTAVES = 4


class Trial(NamedTuple):
    """A predicted time over the measured one, and the factor between the prediction and each end of its interval."""

    ratio: float
    factor: float


def read_machines(folder: Path) -> dict[str, list[Timing]]:
    machines = {}
    for path in sorted(folder.glob("*.csv")):
        measured = Measurements()
        read_measurements(path, measured)
        machines[path.stem] = measured.timings
    return machines


def trials_of(network: Interconnect, timings: Iterable[Timing]) -> list[Trial]:
    """Predict the times that are judged, which are those of the `JUDGED_CALLS` on many nodes."""
    machine = replace(nominal.machine("infiniband"), network=network)  # Its node counts where there is no curve.
    trials = []
    for call, nodes, per_node, nbytes, seconds in timings:
        if call in JUDGED_CALLS and nodes >= LEAST_JUDGED_NODES:
            predicted = machine.collective_seconds(call, nodes, per_node, nbytes)
            trials.append(Trial(predicted / seconds, math.exp(DEVIATIONS * network.error(nodes))))
    return trials


def fitted_to(timings: Iterable[Timing], most_nodes: int) -> Interconnect:
    return networks.network_of(Measurements([timing for timing in timings if timing.nodes <= most_nodes]))


def extrapolated(timings: Sequence[Timing], most_nodes: int) -> list[Trial]:
    """Fit a network to the times on up to so many nodes, and predict those on more."""
    return trials_of(fitted_to(timings, most_nodes), [timing for timing in timings if timing.nodes > most_nodes])


def by_figures(timings: Sequence[Timing]) -> list[Trial]:
    """Predict with no curves, from the latency and the bandwidth that two nodes imply."""
    return trials_of(replace(fitted_to(timings, 2), curves=[]), timings)


def median_error(trials: Sequence[Trial]) -> float:
    return statistics.median(abs(trial.ratio - 1) for trial in trials)


def fraction_within(trials: Sequence[Trial], factor: float | None = None) -> float:
    """Return the fraction of the predictions that are within a factor, or else within their own intervals."""
    return statistics.fmean(max(trial.ratio, 1 / trial.ratio) <= (factor or trial.factor) for trial in trials)


def print_table(title: str, machines: dict[str, list[Timing]], predict: Callable[[list[Timing]], list[Trial]]) -> None:
    by_machine = {name: predict(timings) for name, timings in machines.items()}
    if len(by_machine) > 1:
        by_machine["all"] = [trial for trials in by_machine.values() for trial in trials]
    print(f"\n{title}\n")
    print("| | times | median error | within 2× | in the interval | its ends apart |\n|---|--:|--:|--:|--:|--:|")
    for name, trials in by_machine.items():
        width = statistics.median(trial.factor**2 for trial in trials)
        print(
            f"| {name} | {len(trials)} | {median_error(trials):.1%} | {fraction_within(trials, 2):.1%} | "
            f"{fraction_within(trials):.1%} | {width:.1f}× |"
        )


def smoothed(curve: Curve) -> Curve:
    """Fit a rising curve of a few straight pieces, by least squares on the logarithms that outliers sway little."""
    sizes, seconds = np.array(curve.points).T
    knots = np.unique([*sizes[0] * 2.0 ** np.arange(0, math.log2(sizes[-1] / sizes[0]), KNOT_OCTAVES), sizes[-1]])

    def at_knots(log_rises: np.ndarray) -> np.ndarray:
        return np.cumsum(np.exp(log_rises))

    def residuals(log_rises: np.ndarray) -> np.ndarray:
        return np.log(np.interp(sizes, knots, at_knots(log_rises)) / seconds)

    first_guess = np.log(np.interp(knots, sizes, seconds) / 2)
    fitted = at_knots(least_squares(residuals, first_guess, loss="soft_l1", f_scale=0.1).x)
    return replace(curve, points=[(int(knot), float(f"{time:.2g}")) for knot, time in zip(knots, fitted, strict=True)])


def renew_nominal(machines: dict[str, list[Timing]]) -> None:
    """Fit each nominal network to its source.

    Its `spread` is how far it is from the other machines, of those with one rank a node or of those with full nodes.
    """
    stored = {}
    for name, (source, node_counts, origin, credit) in NOMINAL_SOURCES.items():
        timings = [timing for timing in machines[source] if timing.nodes in node_counts and timing.call != "allgather"]
        curves = [smoothed(curve) for curve in networks.curves_of(timings)]
        network = replace(nominal.machine(name).network, curves=curves)
        others = [timing for other in machines.keys() - {source} for timing in machines[other]]
        others = [timing for timing in others if (timing.ranks_per_node > 1) == (curves[0].ranks_per_node > 1)]
        errors = [abs(math.log(trial.ratio)) for trial in trials_of(network, others)]
        spread = round(float(np.quantile(errors, 0.9)) / DEVIATIONS, 2)
        if any(not network.measured(call, LEAST_JUDGED_NODES) for call in JUDGED_CALLS):
            spread = max(spread, FIGURES_ERROR)
        stored[name] = {"origin": origin, "credit": credit, "spread": spread, "curves": list(map(asdict, curves))}
    text = json.dumps(stored).replace('{"call"', '\n{"call"')
    nominal.NETWORKS_PATH.write_text(text + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--renew-nominal", action="store_true")
    options = parser.parse_args()
    machines = read_machines(options.folder)
    if options.renew_nominal:
        renew_nominal(machines)

    from_two = {name: timings for name, timings in machines.items() if any(timing.nodes == 2 for timing in timings)}
    print_table("From 8 nodes or fewer, to 16 or more", from_two, lambda timings: extrapolated(timings, 8))
    print_table("From 2 nodes, to 16 or more", from_two, lambda timings: extrapolated(timings, 2))
    print_table("From only the latency and the bandwidth of 2 nodes", from_two, by_figures)
    if "fugaku" in machines:
        fugaku = {"fugaku": machines["fugaku"]}
        print_table("From 8 and 64 nodes, to 512 or more", fugaku, lambda timings: extrapolated(timings, 64))


if __name__ == "__main__":
    main()
