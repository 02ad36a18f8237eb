"""Give the collector the rows of an ARFF file, as pieces of strings in which only a bare ? is null."""

from collections.abc import Iterator

from bspmine.data.arff_rows import MOST_CELLS, read_rows
from bspmine.data.chunks import Span
from bspmine.data.tables.arff import ArffPart
from bspmine.data.tables.collect import collect
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.source import TablePart
from bspmine.runtime.memory_budget import MemoryBudget

_ENOUGH_ROWS = 2**9
_MOST_WIDE_CELLS = 2**22
_BUDGET_BYTES_PER_CELL = 2**8
"""A cell of a piece takes about an eighth of so many bytes while it is converted."""


def collect_arff(collector: Collector, part: TablePart, span: Span) -> Iterator[None]:
    """Collect the rows of a span of the file's bytes, and yield after each chunk."""
    assert isinstance(part, ArffPart)
    plan = collector.plan
    decimals = [part.decimals.get(position) for position in plan.wanted]
    most_cells = _most_cells(len(part.names), collector.budget)
    # A row's weight does not change what a model predicts for it.
    for rows in read_rows(part.file, part.header, span, refuses_weights=plan.like is None):
        for piece in rows.pieces(plan.wanted + plan.kept, most_cells):
            collect(collector, piece, decimals)
        yield


def _most_cells(width: int, budget: MemoryBudget) -> int:
    """Return the size of a piece. Each column has a fixed cost, so a wide file's pieces are larger if memory allows."""
    wanted = min(max(MOST_CELLS, _ENOUGH_ROWS * width), _MOST_WIDE_CELLS)
    return min(wanted, budget.bytes // _BUDGET_BYTES_PER_CELL)
