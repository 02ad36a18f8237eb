"""Calibrate on the ranks at hand."""

import datetime
import logging
import socket

from bspmine.planning.calibration.exchanges import measure_exchanges
from bspmine.planning.calibration.gpus import measure_gpus
from bspmine.planning.calibration.kernels import load_kernels, measure_kernels
from bspmine.planning.calibration.startup import measure_libraries, measure_startup
from bspmine.runtime import World, resources
from bspmine.runtime.devices import Request
from costmodel.profile import Load, Profile

_log = logging.getLogger("bspmine")


def calibrate(world: World, request: Request, joining_seconds: float = 0.0) -> Profile:
    """`joining_seconds` is what this job spent on starting and joining its ranks, beyond one rank's start."""
    load_kernels()
    if world.rank == 0:
        _log.info("timing exchanges")
    exchanges = world.allgather_objects(measure_exchanges(world), label="exchanges")[0]
    rates = measure_kernels(world)
    gpus, gpu_rates = measure_gpus(world, request)
    if world.rank == 0:
        _log.info("timing start-up")
    startups = measure_startup(world, world.allreduce(joining_seconds, "max", label="joining").item())
    return Profile(
        host=socket.gethostname(),
        processor=resources.processor(),
        cores=len(set().union(*world.allgather_objects(resources.own_cores(), label="cores"))),
        ranks=world.size,
        transport=world.transport,
        created=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        loads=[
            Load(busy, *startups[busy], rate.step_seconds, rate.glue, rate.imbalance, rate.spread)
            for busy, rate in sorted(rates.items())
        ],
        exchanges=exchanges,
        kernels=[kernel for _, rate in sorted(rates.items()) for kernel in rate.kernels] + gpu_rates,
        gpus=gpus,
        libraries=measure_libraries(world, startups[1]),
    )
