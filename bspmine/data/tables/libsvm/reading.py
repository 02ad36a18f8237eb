"""Read a rank's lines of LIBSVM, and make the sparse table of all ranks' rows.

A rank first holds its entries under the file's own indices. When the ranks have agreed on the range of those, it
gives each entry its column in place.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from bspmine.backend.arrays import Array, Floats, Int32s, Int64s
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.chunks import Span, read_chunks, spans_by_file
from bspmine.data.files import LineError
from bspmine.data.names import as_text
from bspmine.data.records import within_budget
from bspmine.data.tables.kept import KeptCells
from bspmine.data.tables.libsvm.columns import LABEL, column_names, first_index_of
from bspmine.data.tables.libsvm.parsing import WORKLOAD, BadLine, ParsedChunk, parse_libsvm
from bspmine.data.tables.libsvm.source import LibsvmSource
from bspmine.data.tables.schema import Schema
from bspmine.data.tables.sparse import sparse_values
from bspmine.data.tables.sparse_budget import check_fits, sparse_allowance
from bspmine.data.tables.sparse_rows import MAX_COLUMNS, SparseRows, offsets_of
from bspmine.data.tables.table import CHUNK_ROWS, MAX_ROWS, Column, ColumnValues, Table, ValueStore
from bspmine.errors import InputError, warn
from bspmine.runtime.doubling import merge_arrays
from bspmine.runtime.world import World

_MOST_CLASSES = 2**16


class _LocalRows:
    """The rows that a rank has parsed. A `bytearray` grows in place, so they are never held twice."""

    def __init__(self) -> None:
        self.labels = bytearray()
        self.lengths = bytearray()
        self.indices = bytearray()
        self.values = bytearray()

    @property
    def nbytes(self) -> int:
        return len(self.labels) + len(self.lengths) + len(self.indices) + len(self.values)


@kernel("bytes", workload=WORKLOAD)
def keep_entries(local: _LocalRows, chunk: ParsedChunk) -> tuple[None, tuple[int]]:
    """Append a chunk's rows to a rank's. The units are the bytes that they take."""
    bytes_before = local.nbytes
    local.labels += chunk.labels.data
    local.lengths += chunk.rows.lengths.data
    local.indices += chunk.rows.indices.data
    local.values += chunk.rows.data.data
    return None, (local.nbytes - bytes_before,)


def read_libsvm(world: World, source: LibsvmSource, spans: Sequence[Span], is_sample: bool) -> Table:
    """Return the table of the rows in this rank's `spans` and the others'. All ranks call this together."""
    local = _parse_spans(world, source, spans)
    labels = np.frombuffer(local.labels, np.float64)
    indices = np.frombuffer(local.indices, np.int32)
    indptr = offsets_of(np.frombuffer(local.lengths, np.int64))
    rows = SparseRows(indptr, indices, np.frombuffer(local.values, np.float64), MAX_COLUMNS)

    head_names = source.parts[0].names
    has_zero = head_names[1] == "0" or indices.min(initial=1) == 0
    local_most = [has_zero, indices.max(initial=int(head_names[-1])), local.nbytes]
    has_zero, last_index, most_bytes = world.allreduce(np.array(local_most, np.int64), "max", label="types").tolist()
    check_fits(source.name, most_bytes, len(source.plan.like.names) if source.plan.like else last_index, world.budget)
    bounds = list(accumulate(world.allgather(np.array([len(rows)], np.int64), label="rows").tolist(), initial=0))
    if not 0 < bounds[-1] <= MAX_ROWS:
        raise InputError(f"{source.name}: has {bounds[-1]:,} rows; give from 1 to {MAX_ROWS:,}")

    if source.plan.like:
        schema = source.plan.like
        feature_indices = _indices_in_model(world, source, schema, bool(has_zero), last_index)
    else:
        first_index = 0 if has_zero else 1
        schema = _schema_of_file(source, first_index, last_index, is_sample)
        feature_indices = np.array([column.position for column in schema.attributes]) - 1 + first_index
    rows = give_columns(replace(rows, first_row=bounds[world.rank]), feature_indices, last_index)

    table = Table(schema.attributes, sparse_values(rows), bounds, schema.has_target, schema.names, world.size == 1)
    table.description = str(source)
    if schema.has_target:
        _add_target(world, source, table, schema.columns[-1], labels)
    if source.plan.kept:
        table.kept = {LABEL: _kept_cells(world, labels)}
    return table


def _parse_spans(world: World, source: LibsvmSource, spans: Sequence[Span]) -> _LocalRows:
    """Parse this rank's lines. It stops early if they are too many for the budget, which the caller then finds."""
    like = source.plan.like
    least_index = (first_index_of(like.names) or 0) if like else 0
    local = _LocalRows()
    for number, span in spans_by_file(source.files, spans):
        part = source.parts[number]
        file = within_budget(part.file, world.budget)
        for chunk in read_chunks(file, part.body, span):
            try:
                keep_entries(local, parse_libsvm(chunk.text, part.separator, source.plan.marks, least_index))
            except BadLine as bad:
                position = chunk.position + file.length_of(chunk.text[: bad.offset])
                raise LineError(file, position, bad.problem) from None
            if local.nbytes > sparse_allowance(world.budget):
                return local
    return local


def _schema_of_file(source: LibsvmSource, first_index: int, last_index: int, is_sample: bool) -> Schema:
    """Return the columns of a table that is read for training."""
    absent = [index for index in sorted(source.ignored) if not first_index <= index <= last_index]
    if absent and not is_sample:
        raise InputError(
            f"{source.name}: has no feature {absent[0]} to leave out; its indices are {first_index} to {last_index:,}"
        )
    names = column_names(first_index, last_index)
    left_out = {LABEL, *map(str, source.ignored)}
    columns = [Column(name, position) for position, name in enumerate(names) if name not in left_out]
    if not columns:
        raise InputError(f"{source.name}: has no column to learn from; leave fewer out")
    if source.plan.has_target:
        columns.append(Column(LABEL, 0))
    if source.plan.marks.named:
        marks = sorted(source.plan.marks.words)
        columns = [replace(column, missing=marks) for column in columns]
    return Schema(columns, names, source.plan.has_target)


def _indices_in_model(world: World, source: LibsvmSource, schema: Schema, has_zero: bool, last_index: int) -> Array:
    """Return the index that each of a model's attributes has in the file."""
    positions = np.array([column.position for column in schema.attributes])
    first_index = first_index_of(schema.names)
    n_features = len(schema.names)
    if first_index is not None:
        positions -= 1
        n_features -= 1
    elif schema.has_target:
        positions -= positions > schema.columns[-1].position
        n_features -= 1

    if first_index is None:  # The model was trained on another kind of table, so the file must fit it.
        first_index = 0 if has_zero else 1
        if last_index >= first_index + n_features:
            raise InputError(
                f"{source.name}: has indices from {first_index} to {last_index:,}, and the model was trained on "
                f"{n_features:,} features; give the same ones"
            )
        if not has_zero and last_index < n_features:
            raise InputError(
                f"{source.name}: cannot tell whether its indices count from 0 or from 1, and the model was not "
                f"trained on LIBSVM; add 0:0 to a line if from 0, or {n_features}:0 if from 1"
            )
    elif last_index >= first_index + n_features and world.rank == 0:
        warn(f"{source.name}: left out the features past {first_index + n_features - 1}, which training never saw")
    return positions + first_index


@compiled
def _renumber(indptr: Int64s, indices: Int32s, values: Floats, columns: Int32s) -> None:
    """Give each entry the column of its index, and close the gaps of those whose column is negative."""
    n_kept = 0
    start = 0
    for row in range(1, len(indptr)):
        for entry in range(start, indptr[row]):
            column = columns[unsigned(indices[entry])]
            indices[unsigned(n_kept)] = column
            values[unsigned(n_kept)] = values[entry]
            n_kept += column >= 0
        start = indptr[row]
        indptr[row] = n_kept


@kernel("entries", workload=WORKLOAD)
def give_columns(rows: SparseRows, feature_indices: Array, last_index: int) -> tuple[SparseRows, tuple[int]]:
    """Change the rows in place, so that the feature with the index `feature_indices[j]` becomes column j."""
    n_entries = rows.n_entries
    columns = np.full(max(last_index, feature_indices.max()) + 1, -1, np.int32)
    columns[feature_indices] = np.arange(len(feature_indices))
    _renumber(rows.indptr, rows.indices, rows.data, columns)
    return replace(rows, n_columns=len(feature_indices)), (n_entries,)


def _add_target(world: World, source: LibsvmSource, table: Table, column: Column, labels: Array) -> None:
    """Make the labels the table's last column. They are numbers, unless the user has called them categories."""
    column = Column(column.name, column.position, missing=column.missing)
    if source.plan.text:

        def merge(sent: Array, received: Array) -> Array:
            return np.union1d(sent, received)[: _MOST_CLASSES + 1]

        is_known = ~np.isnan(labels)
        classes = merge_arrays(world, merge(labels[is_known] + 0.0, np.empty(0)), merge, "categories")
        if len(classes) > _MOST_CLASSES:
            raise InputError(f"{source.name}: has over {_MOST_CLASSES:,} labels, too many for categories; group them")
        column.categories = [as_text(label) for label in classes.tolist()]
        labels = np.where(is_known, np.searchsorted(classes, labels), np.nan)
    values = ColumnValues()
    values.add(table.bounds[world.rank], labels)
    table.columns.append(column)
    table.values.append(values)


def _kept_cells(world: World, labels: Array) -> KeptCells:
    cells = KeptCells(ValueStore(world.budget))
    for first in range(0, len(labels), CHUNK_ROWS):
        cells.extend([as_text(label) for label in labels[first : first + CHUNK_ROWS].tolist()])
    return cells
