"""Give the collector the rows of an ARFF file, as pieces of strings in which only a bare ? is null."""

from collections.abc import Iterator

from bspmine.data.arff_rows import read_rows
from bspmine.data.chunks import Span
from bspmine.data.tables.arff import ArffPart
from bspmine.data.tables.collect import collect
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.source import TablePart


def collect_arff(collector: Collector, part: TablePart, span: Span) -> Iterator[None]:
    """Collect the rows of a span of the file's bytes, and yield after each chunk."""
    assert isinstance(part, ArffPart)
    plan = collector.plan
    decimals = [part.decimals.get(position) for position in plan.wanted]
    # A row's weight does not change what a model predicts for it.
    for rows in read_rows(part.file, part.header, span, refuses_weights=plan.like is None):
        for piece in rows.pieces(plan.wanted + plan.kept):
            collect(collector, piece, decimals)
        yield
