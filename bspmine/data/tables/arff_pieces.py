"""Give the collector the rows of an ARFF file, as pieces of strings and times in which only a bare ? is null."""

from collections.abc import Iterator
from dataclasses import replace

from bspmine.data.arff import Attribute
from bspmine.data.arff_rows import read_rows
from bspmine.data.arrow import Piece
from bspmine.data.chunks import Span
from bspmine.data.java_times import java_format, parse_java_times
from bspmine.data.tables.arff import ArffPart
from bspmine.data.tables.collect import collect
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.source import TablePart
from bspmine.errors import InputError


def collect_arff(collector: Collector, part: TablePart, span: Span) -> Iterator[None]:
    """Collect the rows of a span of the file's bytes, and yield after each chunk."""
    assert isinstance(part, ArffPart)
    plan = collector.plan
    decimals = [part.decimals.get(position) for position in plan.wanted]
    attributes = [part.header.attributes[position] for position in plan.wanted]
    dates = [index for index, attribute in enumerate(attributes) if attribute.kind == "date"]
    dates = [index for index in dates if plan.may_be_time(index)]
    # A row's weight does not change what a model predicts for it.
    for rows in read_rows(part.file, part.header, span, refuses_weights=plan.like is None):
        for piece in rows.pieces(plan.wanted + plan.kept):
            for index in dates:
                piece = _with_times(collector, piece, index, attributes[index])
            collect(collector, piece, decimals)
        yield


def _with_times(collector: Collector, piece: Piece, index: int, attribute: Attribute) -> Piece:
    """Return the piece with the column of a date attribute parsed by its pattern."""
    cells = piece.table.column(index).combine_chunks()
    pattern = attribute.date_format
    form = java_format(pattern)
    if form is None:
        remedy = collector.messages.how_to_do_without(index)
        problem = f"column {attribute.name!r} has dates of the form {pattern!r}, which are not read"
        raise InputError(f"{piece.place(0)}: {problem}; {remedy}")

    def misfit(row: int) -> InputError:
        problem = f"column {attribute.name!r} has {cells[row].as_py()!r}, which is no time of the form {pattern!r}"
        return InputError(f"{piece.place(row)}: {problem}; mend the cell or the attribute's pattern")

    times = parse_java_times(cells, form, misfit)
    return replace(piece, table=piece.table.set_column(index, attribute.name, times))
