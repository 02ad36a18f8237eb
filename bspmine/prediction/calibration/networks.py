"""Give a profile a network from the MPI calls that a site's own benchmarks have timed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from bspmine.errors import InputError
from bspmine.prediction.calibration.benchmark_files import Measurements, Timing, read_measurements
from costmodel.curves import Curve
from costmodel.network import Interconnect, fitted_figures
from costmodel.profile import Profile


def curves_of(timings: Iterable[Timing]) -> list[Curve]:
    """Return a curve for each call and placement. A size that was timed several times gets the median."""
    repeats: dict[tuple[str, int, int], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for call, nodes, per_node, nbytes, seconds in timings:
        repeats[call, nodes, per_node][nbytes].append(seconds)
    curves = []
    for (call, nodes, per_node), by_size in sorted(repeats.items()):
        curves.append(Curve(call, nodes, per_node, [(nbytes, median(by_size[nbytes])) for nbytes in sorted(by_size)]))
    return curves


def network_of(measured: Measurements) -> Interconnect:
    """Return the network that some measurements show."""
    curves = curves_of(measured.timings)
    figures = fitted_figures(curves)
    if figures is None:
        raise InputError("--collectives: no collective was timed on two nodes or more; add a file in which one was")
    latency, g = figures
    if measured.bytes:
        g = 1 / measured.bytes
    if not g:
        raise InputError("--collectives: no call was long enough to show the bandwidth; add sizes of 1 MiB or more")
    return Interconnect(latency, g, measured.messages or None, curves, origin="the site's benchmarks")


def with_benchmarks(base: Profile, paths: Sequence[Path], keeps_node: bool) -> Profile:
    """Return a profile with the network of some benchmarks' files, and with at least as many nodes as they used.

    A node has at least as many cores as they had ranks on one. Unless `keeps_node` is set, it has just so many.
    """
    measured = Measurements()
    for path in paths:
        read_measurements(path, measured)
    network = network_of(measured)

    cores = max(curve.ranks_per_node for curve in network.curves)
    if keeps_node or cores == 1:  # One rank on each node says nothing of its cores.
        cores = max(cores, base.node_cores)
    nodes = max(base.nodes, network.most_nodes)
    gpus = base.gpus and replace(base.gpus, count=base.gpus.count * nodes // base.nodes)
    if base.nominal:  # Its name and title describe the network that is being replaced.
        base = replace(base, host="site", processor=f"the benchmarks' network, with the nodes of {base.host}")
    return replace(base, network=network, nodes=nodes, cores_per_node=cores, gpus=gpus)
