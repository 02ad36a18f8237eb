"""The program of a calibration. All ranks run it together, and each returns the machine's profile."""

import datetime
import logging
import socket
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from bspmine.algorithms import FAMILIES
from bspmine.algorithms.family import AnyFamily
from bspmine.prediction.calibration.exchanges import measure_exchanges
from bspmine.prediction.calibration.gpus import measure_gpus
from bspmine.prediction.calibration.install import measure_file_calls
from bspmine.prediction.calibration.kernel_fits import FittedRates
from bspmine.prediction.calibration.kernels import load_kernels, measure_kernels, warn_of_untimed_kernels
from bspmine.prediction.calibration.node_memory import WARM_BYTES, measure_first_touch, measure_node_memory
from bspmine.prediction.calibration.nodes import measure_files, measure_network
from bspmine.prediction.calibration.other_load import LoadWatch
from bspmine.prediction.calibration.startup import StartupCost, launch_seconds, measure_startup
from bspmine.prediction.calibration.threads import measure_threads
from bspmine.runtime import World, resources
from bspmine.runtime.devices import DeviceRequest
from costmodel.profile import LoadFigures, Profile

R = TypeVar("R")

BUSY_SPREAD = 1.0
"""The least relative error of a time from a disturbed calibration. Its intervals then reach five times either way."""

_log = logging.getLogger("bspmine")


def calibrate(
    world: World,
    request: DeviceRequest,
    joining: tuple[float, int] = (0.0, 0),
    families: Sequence[AnyFamily] = (),
    files: str | None = None,
) -> Profile:
    """Measure new memory, the exchanges, the kernels, any GPU, the bandwidth, threads and the start-up.

    Parameters
    ----------
    request
        The devices that the ranks may use.
    joining
        The seconds and bytes that this job's ranks took to be launched and to join, beyond the start of one process.
    families
        The algorithms to time. By default they are all the built-in ones.
    files
        A folder whose file system is timed. By default none is.
    """
    families = families or list(FAMILIES.values())
    load_kernels(families)
    hosts = world.allgather_objects(socket.gethostname(), label="hosts")
    n_nodes = len(set(hosts))
    ranks_per_node = max(Counter(hosts).values())
    watch = LoadWatch(world, hosts)

    def timed(what: str, stage: Callable[[], R]) -> R:
        if world.rank == 0:
            _log.info(f"timing {what}")
        return watch.undisturbed(stage)

    first_touch_seconds = measure_first_touch(world)  # A second try would find the memory warm.

    # The last group of some size may be short of ranks, so all take the first rank's figures.
    exchanges = timed("exchanges", lambda: world.broadcast_object(measure_exchanges(world), label="exchanges"))
    network = timed("the network", lambda: measure_network(world, hosts)) if n_nodes > 1 else None
    file_bandwidth = measure_files(world, files) if files else None

    busy_ranks = ranks_per_node if ranks_per_node > 1 else world.size
    rates = timed("kernels", lambda: measure_kernels(world, families, busy_ranks))
    gpus, gpu_rates = measure_gpus(world, request)
    memory = timed("the memory", lambda: measure_node_memory(world, hosts))
    serial_fractions = {}
    if any(family.is_threaded for family in families):
        serial_fractions = timed("threads", lambda: measure_threads(world, hosts))
    startup = timed("start-up", lambda: measure_startup(world, families, StartupCost(*joining)))

    if world.rank == 0:
        warn_of_untimed_kernels(families, rates[1].kernels)
    if watch.other_load:
        rates = {busy: replace(fitted, spread=max(fitted.spread, BUSY_SPREAD)) for busy, fitted in rates.items()}
    n_cores = _count_cores(world)
    rates_by_ranks = {1: rates[1], world.size: rates[busy_ranks]}
    return Profile(
        host=hosts[0],
        processor=resources.processor(),
        cores=n_cores,
        ranks=world.size,
        transport=world.transport,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        loads=[_load_figures(ranks, startup.by_ranks[ranks], fitted) for ranks, fitted in rates_by_ranks.items()],
        exchanges=exchanges,
        kernels=[rate for busy in sorted({1, ranks_per_node}) for rate in rates[busy].kernels] + gpu_rates,
        gpus=gpus,
        libraries={name: (cost.seconds, cost.n_bytes) for name, cost in startup.libraries.items()},
        startup_spread=startup.spread,
        overheads=rates[busy_ranks].overheads,
        misfit=0.0 if watch.other_load else rates[1].misfit,
        nodes=n_nodes,
        cores_per_node=ranks_per_node if n_nodes > 1 else max(n_cores, ranks_per_node),
        node_memory_bytes=world.allreduce(resources.node_memory(), "min", label="memory").item(),
        memory_bandwidth=memory.bandwidth,
        first_touch_seconds=first_touch_seconds,
        warm_bytes=WARM_BYTES,
        cache_bytes=memory.cache_bytes,
        timed_cache_bytes=memory.cache_bytes,
        serial_fractions=serial_fractions,
        launch_seconds=launch_seconds(world, StartupCost(*joining)),
        file_call_seconds=measure_file_calls(world),
        other_load=watch.other_load,
        network=network,
        file_bandwidth=file_bandwidth,
    )


def _count_cores(world: World) -> int:
    """Return the number of physical cores that the ranks may use, on all hosts together."""
    host = socket.gethostname()
    cores_by_rank = world.gather_objects({(host, core) for core in resources.physical_cores()}, label="cores")
    return world.broadcast_object(len(set().union(*cores_by_rank or ())), label="count of cores")


def _load_figures(ranks: int, startup: StartupCost, fitted: FittedRates) -> LoadFigures:
    return LoadFigures(
        ranks=ranks,
        startup_seconds=startup.seconds,
        idle_bytes=startup.n_bytes,
        step_seconds=fitted.overhead.step_seconds,
        glue=fitted.overhead.glue,
        imbalance=fitted.imbalance,
        spread=fitted.spread,
        slowdown=fitted.slowdown,
    )
