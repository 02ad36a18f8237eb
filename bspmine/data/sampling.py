"""What the pilots' samples of any kind of data share."""

import numpy as np

from bspmine.data.chunks import CHUNK_BYTES, Span
from costmodel.trace import KernelTotals, Trace

PROBE_BYTES = 2**16
WHOLE_BELOW = 2**20

Works = dict[str, KernelTotals]


def windows(size: int, fraction: float, count: int, random: np.random.Generator) -> tuple[list[Span], float]:
    """One at a random place in each of so many equal stretches of some bytes; and the fraction that they cover."""
    stretch = size / count
    length = max(1, int(min(1, fraction) * stretch))
    starts = (np.arange(count) * stretch + random.random(count) * (stretch - length)).astype(np.int64)
    return [(start, start + length) for start in starts.tolist()], count * length / size


def scaled_work(trace: Trace, fraction: float) -> tuple[Works, Works]:
    """From a "read" phase over some fraction of the data, the kernel work of reading it all: what ranks share out,
    and what each repeats, as every rank inflates a gzip file from the top."""
    shared: Works = {}
    for ranks in trace.by_label("read").values():
        for kernel, work in ranks[0].kernels.items():
            shared.setdefault(kernel, KernelTotals()).add(work)
    if fraction < 1:
        chunks = round(shared["fetch"].units["bytes"] / fraction / CHUNK_BYTES) if "fetch" in shared else 1
        for kernel, work in shared.items():
            shared[kernel] = KernelTotals(
                chunks, units={unit: amount / fraction for unit, amount in work.units.items()}
            )
    return shared, {"inflate": shared.pop("inflate")} if "inflate" in shared else {}
