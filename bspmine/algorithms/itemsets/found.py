"""The itemsets found so far, as the driver's state: named arrays that are the same on every rank."""

import numpy as np

from bspmine.algorithms.itemsets.kernels.levels import Frontier, Level
from bspmine.device.arrays import Int32s
from bspmine.runtime.checkpoints import State


def nothing() -> State:
    return {"depth": np.zeros(1, np.int32)}


def depth(found: State) -> int:
    return int(found["depth"][0])


def level(found: State, size: int) -> Level:
    return Level(found[f"item {size}"], found[f"count {size}"], found[f"first {size}"])


def frontier(found: State) -> Frontier:
    return Frontier(found["link"], found["parents"], found["paths"])


def is_complete(found: State) -> bool:
    """The first three levels each have their own kernels and always run, which keeps the formula plain."""
    return depth(found) >= 3 and not len(found[f"item {depth(found)}"])


def describe(found: State) -> str:
    return f"level {depth(found)}: {len(found[f'item {depth(found)}']):,} frequent itemsets"


def with_items(counts: Int32s, min_count: int) -> State:
    """Level 1. `codes` lists the frequent items in the order of rising count."""
    codes = np.flatnonzero(counts >= min_count).astype(np.int32)
    codes = codes[np.argsort(counts[codes], kind="stable")]
    items = Level(np.arange(len(codes), dtype=np.int32), counts[codes], np.array([0, len(codes)], np.int32))
    return {**_with(nothing(), items), "codes": codes}


def with_level(found: State, grown: tuple[Level, Frontier]) -> State:
    return {**_with(found, grown[0]), **grown[1]._asdict()}


def _with(found: State, new: Level) -> State:
    size = depth(found) + 1
    arrays = {f"{name} {size}": array for name, array in new._asdict().items()}
    return {**found, **arrays, "depth": np.array([size], np.int32)}
