"""Read the rows of an ARFF file, a chunk at a time. An *entry* is one attribute's cell in one row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array, Flags, Int32s, Int64s
from bspmine.backend.kernel import kernel
from bspmine.data import arff_parser
from bspmine.data.arff import ArffHeader
from bspmine.data.arrow import Piece
from bspmine.data.arrow_buffers import ArrowArray, ArrowTable, from_integers
from bspmine.data.chunks import TEXT_WORKLOAD, Span, TextChunk, read_chunks
from bspmine.data.files import File, LineError

MOST_CELLS = 2**18
"""A sparse chunk may stand for far more cells than it has bytes, so by default it is expanded so many at a time."""

_FAULTS = {
    arff_parser.OTHER_WIDTH: "has {n_cells} fields where the table has {width}; mend the line",
    arff_parser.OPEN_QUOTE: "a quote is not closed on its line; close it, or put a backslash before it",
    arff_parser.TEXT_AFTER_QUOTE: "text follows a closing quote; put a backslash before a quote inside a value",
    arff_parser.BAD_SPARSE_ROW: "a sparse row needs pairs of index and value, as in {{0 1.5, 2 'a b'}}; mend it",
    arff_parser.BAD_INDEX: "the indices of a sparse row must rise, from 0 to at most {last_index}; mend the line",
    arff_parser.BAD_WEIGHT: "only a weight such as {{1}} may follow a row's values; mend the line",
    arff_parser.WEIGHTED: "has a weight other than 1, which would not count; remove the weights, or repeat rows",
}


@dataclass
class ArffRows:
    """Some rows of a file with this `header`, in CSR form: row i has the entries from `offsets[i]` to `offsets[i + 1]`.

    Attributes
    ----------
    is_sparse
        Whether each row has only the entries that it lists. Any other has one for each attribute.
    attributes, cells
        Each entry's attribute, and its text without quotes. A bare ? is null.
    place
        Gives the file and the line of a row, for a message.
    """

    header: ArffHeader
    offsets: Int64s
    is_sparse: Flags
    attributes: Int32s
    cells: ArrowArray
    place: Callable[[int], str]

    @property
    def n_rows(self) -> int:
        return len(self.is_sparse)

    def pieces(self, wanted: Sequence[int], most_cells: int = MOST_CELLS) -> Iterator[Piece]:
        """Yield the rows as tables of strings, with a column for each of the `wanted` attributes."""
        cells = self.cells
        if self.is_sparse.any():
            absent = [attribute.absent for attribute in self.header.attributes]
            cells = pa.concat_arrays([cells, pa.array(absent, pa.string())])
        step = max(1, most_cells // len(self.header.attributes))
        for start in range(0, self.n_rows, step):
            table = expand_arff(self, cells, range(start, min(start + step, self.n_rows)), wanted)
            yield Piece(table, partial(_place_in_slice, self.place, start))


def _place_in_slice(place: Callable[[int], str], start: int, row: int) -> str:
    return place(start + row)


def read_rows(file: File, header: ArffHeader, span: Span, refuses_weights: bool = True) -> Iterator[ArffRows]:
    """Yield the rows that begin in a span of the file's bytes. Weights are passed over unless it `refuses_weights`."""
    for chunk in read_chunks(file, header.body, span):
        rows = parse_arff(file, header, chunk, refuses_weights)
        if rows.n_rows:
            yield rows


@kernel("bytes", "entries", workload=TEXT_WORKLOAD)
def parse_arff(
    file: File, header: ArffHeader, chunk: TextChunk, refuses_weights: bool
) -> tuple[ArffRows, tuple[int, int]]:
    """Return the rows in a chunk of whole lines. The units are its bytes and their entries."""
    try:
        str(chunk.text.data, "utf-8")
    except UnicodeDecodeError as error:
        raise file.not_text(chunk.position + error.start) from None

    # These take no memory beyond what is written.
    size = len(chunk.text) + 2
    starts, attributes, ends = (np.empty(size, np.int32) for _ in range(3))
    is_sparse, is_valid = (np.empty(size, np.bool_) for _ in range(2))
    offsets = np.empty(size, np.int64)
    text = np.empty(size, np.uint8)
    width = len(header.attributes)
    status, n_rows, n_cells = arff_parser.parse_rows(
        chunk.text, width, refuses_weights, starts, offsets, is_sparse, attributes, text, ends, is_valid
    )
    if status != arff_parser.DONE:
        position = chunk.position + file.length_of(chunk.text[: starts[n_rows]])
        raise LineError(file, position, _FAULTS[status].format(n_cells=n_cells, width=width, last_index=width - 1))

    n_entries = int(offsets[n_rows])
    buffers = np.packbits(is_valid[:n_entries], bitorder="little"), ends[: n_entries + 1], text
    cells = pa.Array.from_buffers(pa.string(), n_entries, list(map(pa.py_buffer, buffers)))
    place = partial(_place_of_row, file, chunk.position, starts[:n_rows].copy())
    rows = ArffRows(header, offsets[: n_rows + 1], is_sparse[:n_rows], attributes[:n_entries], cells, place)
    return rows, (len(chunk.text), n_entries)


def _place_of_row(file: File, position: int, starts: Array, row: int) -> str:
    """Return the file and the line of a row, given where its chunk begins and where each row `starts` in that."""
    with file.open() as (content, _):
        content.seek(position)
        text_above = content.read(int(starts[row]))
    return file.place(position + file.length_of(text_above))


@kernel("cells", "columns", workload=TEXT_WORKLOAD)
def expand_arff(
    rows: ArffRows, cells: ArrowArray, chosen: range, wanted: Sequence[int]
) -> tuple[ArrowTable, tuple[int, int]]:
    """Return a table of the `chosen` rows. Count its cells and its columns.

    `cells` are those of the entries, followed by each attribute's absent cell if some row is sparse.
    """
    attributes = rows.header.attributes
    offsets = rows.offsets[chosen.start : chosen.stop + 1]
    entries = np.arange(offsets[0], offsets[-1], dtype=np.int32)
    if rows.is_sparse[chosen.start : chosen.stop].any():
        absent = len(rows.cells) + np.arange(len(attributes), dtype=np.int32)
        by_column = np.repeat(absent[:, None], len(chosen), axis=1)
        by_column[rows.attributes[entries], np.repeat(np.arange(len(chosen)), np.diff(offsets))] = entries
    else:
        by_column = entries.reshape(len(chosen), len(attributes)).T

    taken = cells.take(from_integers(by_column[list(wanted)].ravel()))
    columns = [taken.slice(index * len(chosen), len(chosen)) for index in range(len(wanted))]
    table = pa.table(columns, [attributes[position].name for position in wanted])
    return table, (len(taken), len(wanted))
