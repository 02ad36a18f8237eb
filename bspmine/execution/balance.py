"""Give the ranks their devices, and unequal ranks shares of the rows in proportion to their speed."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from bspmine.algorithms.data_kinds import DataKind, DataT, Reader
from bspmine.algorithms.family import AnyFamily, SampleJob
from bspmine.data.layout import Layout
from bspmine.errors import InputError
from bspmine.execution.resources import Shares
from bspmine.runtime.devices import DevicePlacement, DeviceRequest, take_devices

if TYPE_CHECKING:
    from bspmine.runtime import World

PROBE_SECONDS = 1.0
GPU_SCALE = 32
"""A GPU's sample jobs have so many times the rows, or launches would be all that they measure."""
_SHOWN_SHARES = 8


def on_own_device(world: "World", job: SampleJob) -> SampleJob:
    """Return the same sample job, which now computes on this rank's device."""

    def placed(solo: "World") -> object:
        solo.use(world.gpu)
        return job(solo)

    return placed


def local_speed(world: "World", family: AnyFamily) -> float:
    """Return how many probe jobs this rank does in a second.

    All ranks time theirs at once, so that what they share slows them as it will later.
    """
    from bspmine.runtime.start import start

    scale = GPU_SCALE if world.gpu else 1
    job = on_own_device(world, family.probe(scale))
    start(job, 1, world.threads)
    world.barrier(label="probe")
    began = time.perf_counter()
    done = 0
    while not done or time.perf_counter() - began < PROBE_SECONDS:
        start(job, 1, world.threads)
        done += scale
    return done / (time.perf_counter() - began)


@dataclass(frozen=True)
class Balance:
    """The ranks' devices, and their shares of the rows. `layout` is None for even shares."""

    placement: DevicePlacement
    layout: Layout | None

    @property
    def is_plain(self) -> bool:
        """Whether the shares are even, and no rank has or was meant to have a GPU."""
        return self.layout is None and not any(self.placement.gpus) and not any(self.placement.reasons)

    def read(self, world: "World", kind: DataKind[Any, DataT], read: Reader[DataT]) -> DataT:
        """Return this rank's share of the data."""
        if self.layout is None:
            return read(world, None)
        return kind.read_unevenly(world, read, self.layout, self.placement.is_mixed)

    def __str__(self) -> str:
        if self.layout is None:
            return str(self.placement)
        total = sum(self.layout.weights)
        shown = [f"{weight / total:.0%}" for weight in self.layout.weights[:_SHOWN_SHARES]]
        if len(self.layout.weights) > _SHOWN_SHARES:
            shown.append("…")
        return f"{self.placement}; shares {', '.join(shown)}"


def balance(world: "World", family: AnyFamily, request: DeviceRequest, shares: Shares) -> Balance:
    """Give each rank its device, and decide its share of the rows. All ranks call this before they read."""
    if isinstance(shares, tuple) and len(shares) != world.size:
        raise InputError(f"--shares has {len(shares)} weights for {world.size} ranks; give one for each")
    placement = take_devices(world, request.for_mining())
    if world.gpu:
        from bspmine.backend.kernel import load_gpu_forms

        family.load_kernels()
        load_gpu_forms(world.gpu)
    if isinstance(shares, tuple):
        return Balance(placement, Layout(shares))
    should_measure = shares == "measured" or (shares == "auto" and placement.is_mixed)
    if should_measure and world.size > 1:
        speeds = world.allgather(local_speed(world, family), label="speeds")
        return Balance(placement, Layout(speeds.tolist()))
    return Balance(placement, None)
