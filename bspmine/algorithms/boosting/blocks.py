"""A block of binned rows with all that boosting keeps for them, on the GPU, in memory or in a scratch file."""

import math
from typing import Literal

import numpy as np

from bspmine.algorithms.boosting.kernels.layout import STOP
from bspmine.backend.arrays import Array, copy_in, to_host
from bspmine.backend.cuda import Gpu
from bspmine.data.scratch import Scratch, SpilledArray, read_scratch, write_scratch

ArrayName = Literal["columns", "bins", "targets", "weights", "row_numbers", "scores", "gradients", "order"]
"""The `columns` and the `bins` hold the same bins, by attribute for marking and by row for summing."""


class BinnedBlock:
    """Some rows, whose arrays are fetched by `load` and, if they were changed, given back to `store`.

    If the arrays lie where the kernels run, neither does any work. They lie in the `scratch` file if there is one, and
    else on the `gpu` if they are to be `is_resident` there.

    Attributes
    ----------
    segments : (nodes, 2)
        The start and the stop of each node's rows in the block's order. This is always in host memory.
    """

    def __init__(self, n_rows: int, gpu: Gpu | None, is_resident: bool, scratch: Scratch | None) -> None:
        self.n_rows = n_rows
        self.segments = np.zeros((1, 2), np.int64)
        self.segments[0, STOP] = n_rows
        self._gpu = gpu
        self._is_resident = is_resident
        self._scratch = scratch
        self._arrays: dict[ArrayName, Array] = {}
        self._spilled: dict[ArrayName, tuple[SpilledArray, tuple[int, ...]]] = {}

    def add(self, name: ArrayName, values: Array) -> None:
        """Keep a new array from the host."""
        if self._scratch:
            self._spilled[name] = self._scratch.store(values.reshape(-1)), values.shape
        else:
            self._arrays[name] = self._on_device(values) if self._is_resident else values

    def load(self, name: ArrayName, output: int | None = None) -> Array:
        """Return an array on the rank's device, or only its part for one `output`."""
        if self._scratch:
            spilled, shape = self._spilled_part(name, output)
            return self._on_device(read_scratch(spilled).reshape(shape))
        values = self._arrays[name] if output is None else self._arrays[name][output]
        return values if self._is_resident else self._on_device(values)

    def store(self, name: ArrayName, values: Array, output: int | None = None) -> None:
        """Keep the changes to what `load` returned."""
        if self._scratch:
            write_scratch(self._spilled_part(name, output)[0], to_host(values).reshape(-1))
        elif not self._is_resident:
            self._arrays[name][slice(None) if output is None else output] = to_host(values)

    def replace(self, name: ArrayName, values: Array) -> None:
        """Replace an array by one of the same shape from the host."""
        if self._scratch:
            self.store(name, values)
        else:
            self.add(name, values)

    def make_room(self, n_nodes: int) -> None:
        """Let the `segments` have so many rows."""
        if len(self.segments) < n_nodes:
            self.segments = np.resize(self.segments, (n_nodes, 2))

    def _spilled_part(self, name: ArrayName, output: int | None) -> tuple[SpilledArray, tuple[int, ...]]:
        spilled, shape = self._spilled[name]
        if output is None:
            return spilled, shape
        length = math.prod(shape[1:])
        return spilled.part(output * length, (output + 1) * length), shape[1:]

    def _on_device(self, values: Array) -> Array:
        if self._gpu is None:
            return values
        return copy_in(values, None, self._gpu.xp.empty(values.shape, values.dtype))
