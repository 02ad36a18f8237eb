"""The steps of Lloyd's algorithm that read the rows' values, and so differ between dense and sparse rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

from bspmine.algorithms.lloyd.centres import pack_centres
from bspmine.algorithms.lloyd.nearest import follow_keys, measure_rows, search_rows
from bspmine.algorithms.lloyd.picking import PickedRows, pick_rows
from bspmine.algorithms.lloyd.start import DenseCandidates, StartCandidates


class RowKernels(NamedTuple):
    """The functions for one form of rows. Each has the parameters of the one for dense rows."""

    pack_centres: Callable[..., Any]
    search_rows: Callable[..., tuple[int, int]]
    measure_rows: Callable[..., None]
    follow_keys: Callable[..., int]
    pick_rows: Callable[..., PickedRows]
    candidates: Callable[..., StartCandidates]


DENSE_KERNELS = RowKernels(pack_centres, search_rows, measure_rows, follow_keys, pick_rows, DenseCandidates)
