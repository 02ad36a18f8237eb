"""Look at a file of HDF5 or a folder of Zarr as a part of a table, and give the collector a rank's rows of it.

Numbers are handed over as they were read, with no copy. Arrow is loaded only if there are other columns.
A column's *position* is its place in the source, and its *index* its place among the columns that are read.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.chunks import Span
from bspmine.data.files import File
from bspmine.data.names import numbered_rows, some_of
from bspmine.data.stores.arrays import StoredArray
from bspmine.data.stores.batches import Batch, BatchReader, fields_with
from bspmine.data.stores.choosing import choose_arrays
from bspmine.data.stores.fields import StoredField, StoreFile, store_file
from bspmine.data.stores.opening import load_library, open_store
from bspmine.data.stores.staging import check_chunks_fit, decoding_bytes
from bspmine.data.tables.blocks import NumberBatch
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.libraries import ARROW
from bspmine.data.tables.plan import ColumnPlan
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.schema import numbered
from bspmine.data.tables.source import TablePart, TableSource
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.world import World


def look_at_store(file: File, reading: TableReading, first_part: TablePart | None) -> TablePart | None:
    """Return the table that is chosen in a store as a part, or None if it has no rows."""
    with open_store(file) as store:
        choice = choose_arrays(store, file.path, reading.dataset, reading.spelled("dataset"))
        table, names = store_file(store, file, choice, reading.encoding)
    if not table.n_rows:
        for field in table.fields:
            _refuse_problem(table, field)
        return None
    if first_part and isinstance(first_part.file, StoreFile):
        table = _like_first(table, first_part.file)

    # A matrix has one type for all its columns, so its strings may well be numbers, as in a NumPy file.
    strings = _positions(field for field in table.fields if field.decoding.meaning == "string" and field.width == 1)
    categories = _positions(field for field in table.fields if field.decoding.meaning in ("category", "boolean"))
    number_fields = [field for field in table.fields if field.decoding.meaning == "number"]
    return TablePart(
        table,
        "store",
        tuple(names),
        has_header=names != numbered(len(names)),
        text=strings | categories,
        strings=strings,
        numbers=_positions(number_fields),
        float32=_positions(field for field in number_fields if field.decoding.float_type is np.float32),
    )


def _positions(fields: Iterable[StoredField]) -> frozenset[int]:
    return frozenset(position for field in fields for position in field.positions)


def _like_first(file: StoreFile, first: StoreFile) -> StoreFile:
    """Return a file that shares the equal fields of the first one, so that many files take little more memory."""
    if len(file.fields) != len(first.fields):
        return file
    fields = []
    for field, first_field in zip(file.fields, first.fields, strict=True):
        units = field.decoding.epoch_units, first_field.decoding.epoch_units
        if units[0] != units[1] and field.array.name == first_field.array.name:
            raise InputError(
                f"{file.path}: {field.array.path} has other units than in {first.path} ({some_of(units)}), which "
                "are not converted; save all files with the same"
            )
        fields.append(first_field if field == first_field else field)
    return replace(file, fields=first.fields if tuple(fields) == first.fields else tuple(fields))


def check_readable(part: TablePart, plan: ColumnPlan, reading: TableReading) -> None:
    """Refuse a plan that has a column of this part which cannot be read."""
    assert isinstance(part.file, StoreFile)
    can_ignore = len(part.file.fields) > 1 and not plan.like
    for field in fields_with(part.file, {*plan.wanted, *plan.kept}):
        _refuse_problem(part.file, field, f", or leave it out with {reading.spelled('ignore')}" if can_ignore else "")


def _refuse_problem(file: StoreFile, field: StoredField, other_remedy: str = "") -> None:
    if field.problem:
        name = ".".join([field.array.path, *field.member])
        raise InputError(f"{file.path}: {name} {field.problem}{other_remedy}")


def check_budget(source: TableSource, budget: MemoryBudget) -> None:
    """Refuse a budget in which a source's stores cannot be read, as reading them would."""
    for path, arrays in _arrays_to_read(source):
        check_chunks_fit(path, arrays, budget)


def reading_bytes(source: TableSource) -> int:
    """Estimate the most that reading a source's stores holds beside the table."""
    return max(decoding_bytes(arrays) for _, arrays in _arrays_to_read(source))


def _arrays_to_read(source: TableSource) -> Iterator[tuple[str, list[StoredArray]]]:
    """Yield each store's path with the arrays that the plan needs, but only the first of those that share fields."""
    positions = {*source.plan.wanted, *source.plan.kept}
    seen = set()
    for file in source.files:
        if isinstance(file, StoreFile) and id(file.fields) not in seen:
            seen.add(id(file.fields))
            yield file.path, [field.array for field in fields_with(file, positions)]


def prepare(source: TableSource) -> None:
    """Load the code that reading a source's stores needs."""
    for file in {part.file.kind: part.file for part in source.parts if part.format == "store"}.values():
        load_library(file)
    if ARROW in source.libraries:
        from bspmine.data.stores import to_arrow  # noqa: F401


def collect_store(world: World, collector: Collector, part: TablePart, span: Span) -> Iterator[None]:
    """Collect the rows of a span of a store, and yield after each batch."""
    file = part.file
    assert isinstance(file, StoreFile)
    plan = collector.plan
    rows = range(*(file.row_at(edge, file.n_rows) for edge in span))
    if not rows:
        return
    with open_store(file) as store:
        reader = BatchReader(world, store, file, rows, {*plan.wanted, *plan.kept})
        for batch_rows in reader.batches:
            indices = {plan.wanted[index]: index for index in collector.layout.numbers}
            numbers = part.numbers.intersection(indices)
            others = set(plan.wanted).difference(numbers).union(plan.kept)
            batch = reader.read(batch_rows, numbers, others)
            collector.bytes_read += len(batch_rows) * file.size // file.n_rows

            ready = {index: batch.numbers[position] for position, index in indices.items() if position in numbers}
            place = numbered_rows(file.path, batch_rows.start)
            if batch.may_have_infinity:
                for index, values in ready.items():
                    collector.columns[index].note_infinity(values, place)
            if others:
                _collect_with_arrow(collector, part, batch, ready, place)
            else:
                collector.add_rows([NumberBatch(list(ready.values()), len(batch_rows), is_handed_over=True)])
            del batch, ready  # Under a limit they are copied, and must not be held beside the next.
            yield


def _collect_with_arrow(
    collector: Collector, part: TablePart, batch: Batch, ready: Mapping[int, Array], place: Callable[[int], str]
) -> None:
    """Collect a batch that has other columns than those of numbers, which are `ready` by their indices."""
    import pyarrow as pa

    from bspmine.data.stores.to_arrow import decode_column
    from bspmine.data.tables.arrow_pieces import collect_columns

    file = part.file
    assert isinstance(file, StoreFile)
    columns = dict.fromkeys(range(part.width), pa.nulls(len(batch.rows)))
    for position, (field, stored) in batch.others.items():
        where = f"{file.path}: column {part.names[position]!r}"
        try:
            columns[position] = decode_column(field.decoding, stored, file.text_encoding)
        except UnicodeError:
            option = TableReading(caller=collector.plan.caller).spelled("encoding")
            raise InputError(f"{where} is not {file.text_encoding or 'UTF-8'} text; give its {option}") from None
        except OverflowError:
            raise InputError(f"{where} has a time that is out of range; declare it as the _FillValue") from None
    collect_columns(collector, part, columns, len(batch.rows), place, ready)
