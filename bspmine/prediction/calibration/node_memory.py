"""Measure the memory bandwidth that a node's cores share and the time to touch new memory, and find its caches."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.runtime import World, resources
from costmodel.quantities import BYTES, quantity

_PASSES = 5
_TIMES_THE_CACHE = 4
_LEAST_THREAD_BYTES = 2**25
_MOST_THREAD_BYTES = 2**28
"""Within these bounds for one thread, the arrays of a node's threads take `_TIMES_THE_CACHE` together."""
_TOUCHED_BYTES = 2**28
WARM_BYTES = 2**27
"""A run that follows another finds about so much memory warm for each rank. No calibration can know what will run."""


class NodeMemory(NamedTuple):
    """The bytes per second that a node's cores stream together, and the bytes of its caches, if they are known."""

    bandwidth: float
    cache_bytes: int | None


def measure_node_memory(world: World, hosts: list[str]) -> NodeMemory:
    """Return the figures of the first rank's node. `hosts` has each rank's host.

    Each rank streams on all cores of its part of the node, so a few ranks that are not bound still fill the node.
    """
    with world.split(hosts.index(hosts[world.rank]), label="nodes") as node:
        caches_by_rank = node.gather_objects(last_level_caches(), label="caches") or []
        caches = {cores: n_bytes for of_rank in caches_by_rank for cores, n_bytes in of_rank.items()}
        cache_bytes = node.broadcast_object(sum(caches.values()), label="cache")
        bandwidth = _stream(node, world.threads, cache_bytes)
    return world.broadcast_object(NodeMemory(bandwidth, cache_bytes or None), label="node's memory")


def measure_first_touch(world: World) -> float:
    """Return how much longer a byte of new memory takes to fill than one that was freed just now, on the first rank.

    A virtual machine may have to get such a page back from its host. The kernels' rates lack that time, since their
    sample jobs follow each other closely. So this is measured before any of those has run.
    """
    seconds_a_byte = 0.0
    if world.rank == 0:
        n_bytes = min(_TOUCHED_BYTES, world.memory // 4)
        first_seconds, *later_seconds = (_fill_seconds(n_bytes) for _ in range(3))
        seconds_a_byte = max(0.0, first_seconds - max(later_seconds)) / n_bytes
    return world.broadcast_object(seconds_a_byte, label="first touch")


def _fill_seconds(n_bytes: int) -> float:
    began = time.perf_counter()
    np.ones(n_bytes, np.uint8)
    return time.perf_counter() - began


def last_level_caches() -> dict[str, int]:
    """Return the bytes of each last-level cache of this process's cores, by the cores that share it.

    Only Linux says, and a sandbox may hide it. The result is then empty.
    """
    caches = {}
    for core in resources.own_cores():
        try:
            folders = (resources.CPU_FOLDER / f"cpu{core}" / "cache").glob("index*")
            last = max(folders, key=lambda folder: int(_entry(folder, "level")))
            caches[_entry(last, "shared_cpu_list")] = round(quantity("a cache", _entry(last, "size"), BYTES))
        except (OSError, ValueError):
            continue
    return caches


def _entry(folder: Path, name: str) -> str:
    return (folder / name).read_text().strip()


def _stream(node: World, n_threads: int, cache_bytes: int) -> float:
    """Return the bytes per second of the best of a few passes, in which every thread negates an array in place.

    As for a sketch's `bytes`, each byte counts twice, since it is read and written.
    """
    node_threads = node.allreduce(n_threads, label="threads").item()
    wanted_bytes = _TIMES_THE_CACHE * cache_bytes // node_threads
    thread_bytes = min(max(wanted_bytes, _LEAST_THREAD_BYTES), _MOST_THREAD_BYTES)
    length = thread_bytes // np.dtype(np.float32).itemsize

    def negate(values: Array) -> None:
        np.negative(values, out=values)

    seconds = []
    with ThreadPoolExecutor(n_threads) as pool:
        # The threads fill the arrays, so that the pages are spread over the node's memory controllers.
        arrays = list(pool.map(lambda _: np.ones(length, np.float32), range(n_threads)))
        for _ in range(_PASSES):
            node.barrier(label="pass")
            began = time.perf_counter()
            list(pool.map(negate, arrays))
            node.barrier(label="passed")
            seconds.append(time.perf_counter() - began)
    best_seconds = node.allreduce(np.array(seconds), "max", label="seconds").min()
    return float(2 * thread_bytes * node_threads / best_seconds)
