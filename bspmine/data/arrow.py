"""A stretch of a CSV or Parquet file, as Arrow tables."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bspmine.data.chunks import WORKLOAD, Chunk, Span, read_chunks
from bspmine.data.files import NOT_TEXT, File
from bspmine.device.arrays import Bytes
from bspmine.device.jit import compiled
from bspmine.device.kernel import kernel
from bspmine.errors import InputError
from bspmine.runtime.world import World

_QUOTE, _LF, _CR = b'"\n\r'
BATCH_ROWS = 2**15
_COLUMN_BYTES, _MOST_CHUNK = 2**14, 2**22
"""Each column of a chunk has a fixed cost, so a wide table's chunks are larger."""


@dataclass
class Piece:
    """Some rows of a table, and a way to name the place of one in a message."""

    table: Any
    place: Callable[[int], str]
    from_text: bool = False


@compiled
def _scan_quotes(text: Bytes, separator: int) -> tuple[int, bool]:
    """Where the last whole record ends, and whether a quoted field holds a line end."""
    end, broken, quoted, may_open = 0, False, False, True
    for i in range(len(text)):
        byte = text[i]
        line_end = (byte == _LF) | (byte == _CR)
        if quoted:
            quoted, may_open = byte != _QUOTE, True
            broken |= line_end
        else:
            quoted = may_open and byte == _QUOTE
            may_open = line_end or byte == separator
            if line_end:
                end = i + 1
    return end, broken


@kernel("bytes", workload=WORKLOAD)
def scan_quotes(text: Bytes, separator: str) -> tuple[tuple[int, bool], tuple[int]]:
    return _scan_quotes(text, ord(separator)), (len(text),)


def read_from_top(world: World, parts: Sequence[Any], mine: Sequence[tuple[int, Span]]) -> list[bool]:
    """For each part, or None for one that is no CSV: whether it is gzipped, or any rank sees a quoted line end in it.

    Then no rank can tell where a record begins, except by reading from the top.
    """
    from_top = np.array([part is not None and part.file.kind == "gzip" for part in parts], np.uint8)
    for index, span in mine:
        if (part := parts[index]) and part.file.kind == "text" and not from_top[index]:
            chunks = read_chunks(part.file, part.body, span)
            from_top[index] = any(scan_quotes(chunk.text, part.separator)[1] for chunk in chunks)
    return world.allreduce(from_top, "max", label="quoted line ends").astype(bool).tolist()


def _single_blanks(text: bytes) -> bytes:
    """One space between fields and none around a line, where any run of blanks separates."""
    return re.sub(rb"(?<![^\r\n]) | (?=[\r\n])", b"", re.sub(rb"[ \t]+", b" ", text))


def csv_pieces(
    file: File, body: int, span: Span, separator: str, width: int, wanted: Sequence[int], from_top: bool
) -> Iterator[Piece]:
    """The `wanted` columns, as text, of the records that a span owns. Empty rows are left out."""

    def cut(buffer: bytearray, filled: int) -> int:
        return scan_quotes(np.frombuffer(buffer, np.uint8, filled), separator)[0]

    for chunk in read_chunks(
        file, body, span, cut if from_top else None, min(_MOST_CHUNK, _COLUMN_BYTES * width) * (width > 32)
    ):
        if from_top and (end := scan_quotes(chunk.text, separator)[0]) < len(chunk.text):
            raise InputError(f"{file.place(chunk.position + end)}: a quote is never closed; close it or double it")
        records = _Records(file, chunk, separator, width)
        try:
            table = parse_csv(chunk.text, separator, width, wanted)
        except pa.ArrowInvalid as error:
            raise records.fault(error) from None
        yield Piece(table, records.place, from_text=True)


@kernel("bytes", "cells", workload=WORKLOAD)
def parse_csv(text: Bytes, separator: str, width: int, wanted: Sequence[int]) -> tuple[Any, tuple[int, int]]:
    names, size = [str(column) for column in range(width)], len(text)
    if separator == " ":
        text = np.frombuffer(_single_blanks(text.tobytes()), np.uint8)
    table = pa.csv.read_csv(
        pa.py_buffer(text),
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        pa.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(f"{separator} \t") else "skip",
        ),
        pa.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), include_columns=[names[i] for i in wanted]
        ),
    )
    return table, (size, table.num_rows * len(wanted))


@dataclass
class _Records:
    """Finds the line of a record in a chunk. Only an error pays for this second reading."""

    file: File
    chunk: Chunk
    separator: str
    width: int

    def _each(self) -> Iterator[tuple[int, list[str]]]:
        lines = io.StringIO(self.chunk.text.tobytes().decode("latin-1"), newline="")
        start = 0
        for cells in csv.reader(lines, delimiter=self.separator):
            cells = [word for cell in cells for word in cell.split("\t") if word] if self.separator == " " else cells
            if len(cells) == self.width or "".join(cells).strip():
                yield self.chunk.position + start, cells
            start = lines.tell()

    def place(self, row: int) -> str:
        return self.file.place(next(start for index, (start, _) in enumerate(self._each()) if index == row))

    def fault(self, cause: Exception) -> InputError:
        try:
            self.chunk.text.tobytes().decode()
            for start, cells in self._each():
                if len(cells) != self.width:
                    return InputError(
                        f"{self.file.place(start)}: has {len(cells)} fields where the table has {self.width}; "
                        "mend the line; a value that holds the separator needs quotes, with no space before them"
                    )
        except UnicodeDecodeError as error:
            return InputError(f"{self.file.place(self.chunk.position + error.start)}: {NOT_TEXT}")
        except csv.Error:
            pass
        return InputError(f"{self.file.place(self.chunk.position)} or later: {cause}; mend the file")


@contextmanager
def parquet(file: File) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    try:
        with (
            file.open() as (content, _),
            ParquetFile(pa.py_buffer(content.read()) if file.gzipped else file.path, buffer_size=2**20) as opened,
        ):
            yield opened
    except (pa.ArrowInvalid, OSError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"{file.path}: damaged Parquet ({cause}); write or copy it again") from None


@kernel("cells", workload=WORKLOAD)
def decode_parquet(batches: Iterator[Any]) -> tuple[Any, tuple[int]]:
    """Counts the entries of a list as cells."""
    batch = next(batches, None)
    columns = batch.columns if batch is not None else ()
    return batch, (sum(len(c.values if pa.types.is_nested(c.type) else c) for c in columns),)


def parquet_pieces(file: File, span: Span, wanted: Sequence[str]) -> Iterator[Piece]:
    """The rows that stand in the same proportion to all rows as the span does to the file."""
    with parquet(file) as opened:
        start, stop = (edge * opened.metadata.num_rows // file.size for edge in span)
        end = 0
        for group in range(opened.num_row_groups):
            row, end = end, end + opened.metadata.row_group(group).num_rows
            if end <= start or row >= stop:
                continue
            batches = opened.iter_batches(BATCH_ROWS, [group], list(wanted), use_threads=False)
            while row < stop and (batch := decode_parquet(batches)) is not None:
                first, last = max(start, row), min(stop, row + batch.num_rows)
                if first < last:
                    table = pa.Table.from_batches([batch.slice(first - row, last - first)]).select(wanted)
                    yield Piece(table, numbered_rows(file.path, first))
                row += batch.num_rows


def numbered_rows(name: str, first: int) -> Callable[[int], str]:
    return lambda row: f"{name}, row {first + row + 1}"


def from_series(label: object, column: Any) -> Any:
    """A column of a DataFrame or of an array."""
    if hasattr(column, "sparse"):
        column = column.sparse.to_dense()
    if any(word in repr(column.dtype) for word in ("interval[", "period[")):  # Arrow would keep only their numbers
        column = column.astype(object).map(str, na_action="ignore")
    if column.dtype == object:
        column = [list(cell) if isinstance(cell, set | frozenset) else cell for cell in column]
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        raise InputError(f"column {label!r} has no one type that a table can hold; use .astype(str)") from None
