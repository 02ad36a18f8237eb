"""Decide how to read a *typed* table: a Parquet file or a frame, whose columns have Arrow types.

Such a table has its own mark for a missing value, so no word stands for one unless the user names it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import pyarrow as pa

from bspmine.data.baskets import columns, padding, printed_lists
from bspmine.data.baskets.flags import are_flags, are_flags_of_one_spelling, has_both_flags
from bspmine.data.baskets.guess_long import long_or_other_format
from bspmine.data.baskets.headers import numbered_stem
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.source import BasketSchema
from bspmine.data.baskets.table_sample import SampledCells
from bspmine.errors import InputError

_SAMPLE_ROWS = 200
_LEAST_SAMPLE_ROWS = 20
_SAMPLE_CELLS = 2**18
"""A wide table's sample has fewer rows, to keep to about so many cells."""


def is_list_type(dtype: pa.DataType) -> bool:
    return pa.types.is_list(dtype) or pa.types.is_large_list(dtype) or pa.types.is_fixed_size_list(dtype)


def is_text_type(dtype: pa.DataType) -> bool:
    if pa.types.is_dictionary(dtype):
        return is_text_type(dtype.value_type)
    return pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype)


def _is_number_type(dtype: pa.DataType) -> bool:
    return pa.types.is_boolean(dtype) or pa.types.is_integer(dtype) or pa.types.is_floating(dtype)


def typed_schema(
    where: str,
    arrow_schema: pa.Schema,
    first_rows: Callable[[list[int], int], pa.Table | pa.RecordBatch],
    reading: BasketReading,
    keys: Sequence[str] = (),
) -> BasketSchema:
    """Return a typed table's schema. `first_rows` gives some of its columns, with at most so many rows."""
    dtypes = arrow_schema.types
    n_rows = max(_LEAST_SAMPLE_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(dtypes)))

    def fetch(indices: list[int]) -> Iterator[list[object]]:
        return (column.to_pylist() for column in first_rows(indices, n_rows).columns)

    sample = SampledCells(where, arrow_schema.names, fetch, reading.marks(is_text=False), keys)
    list_column = _list_column(sample, dtypes, reading)
    if list_column is not None:
        return BasketSchema("lines", sample.columns, item_column=list_column, marks=sample.marks)

    format = reading.format or _guess_format(sample, dtypes, reading)
    is_lines = format == "lines"
    schema = _lines_schema(sample, dtypes, reading) if is_lines else columns.schema_of(sample, format, reading)
    for column in schema.stored_columns:
        if pa.types.is_nested(dtypes[column]):
            name = sample.names[column]
            raise InputError(f"{where}: column {name!r} holds nested values; use --format lines for lists")
    return schema


def _list_column(sample: SampledCells, dtypes: list[pa.DataType], reading: BasketReading) -> int | None:
    """Return the column whose lists are the baskets, or None if the table is not read by such a column."""
    list_columns = [index for index, dtype in enumerate(dtypes) if is_list_type(dtype)]
    if not list_columns or reading.format not in (None, "lines"):
        return None
    column = columns.choose_column(sample, "item", reading.item_column, list_columns)
    if column not in list_columns:
        return None
    name = sample.names[column]
    if pa.types.is_nested(dtypes[column].value_type):
        raise InputError(f"{sample.where}: column {name!r} does not hold lists of items; choose another")

    is_guessed = reading.format is None and reading.item_column is None
    has_long_names = columns.has_long_table_names(sample.names) and column not in columns.named_like_items(sample.names)
    if is_guessed and has_long_names:
        raise InputError(
            f"{sample.where}: the names are those of a long table, but column {name!r} holds lists; "
            "give --format long, or --format lines if those are the baskets"
        )
    return column


def _guess_format(sample: SampledCells, dtypes: list[pa.DataType], reading: BasketReading) -> str:
    """Return "long", "onehot" or "lines" for a table that has no column of lists, or refuse it."""
    if reading.item_column is not None or columns.has_long_table_names(sample.names):
        return long_or_other_format(sample, reading)
    if len(_columns_of_printed_lists(sample, dtypes)) == 1:
        return "lines"

    given_ids = columns.given_id_columns(sample, reading)
    item_columns = sample.other_than(given_ids or columns.guessed_id_columns(sample, "lines"))
    stem = numbered_stem([sample.columns[column] for column in item_columns])
    is_all_boolean = all(pa.types.is_boolean(dtypes[column]) for column in item_columns)
    if stem is not None and not is_all_boolean and _is_padded_frame(sample, item_columns, stem):
        return "lines"

    # The first column may hold ids of any type. Numbers that are no flags are refused when they are read.
    flag_columns = sample.other_than(given_ids or [0])
    has_only_numbers = all(_is_number_type(dtypes[column]) for column in flag_columns)
    if has_only_numbers and any(map(_is_number_type, dtypes)):
        is_pair_of_ids_and_items = (
            given_ids and len(flag_columns) == 1 and not are_flags(sample.column(flag_columns[0]))
        )
        return "long" if is_pair_of_ids_and_items else "onehot"
    flag_columns = sample.other_than(given_ids or columns.guessed_id_columns(sample, "onehot"))
    cells = sample.some_columns(flag_columns)
    if len(cells) > 1 and all(map(are_flags_of_one_spelling, cells)) and has_both_flags(chain(*cells)):
        return "onehot"
    if given_ids:
        return long_or_other_format(sample, reading)
    raise InputError(f"{sample.where}: {columns.ASK_FORMAT}")


def _is_padded_frame(sample: SampledCells, item_columns: list[int], stem: str) -> bool:
    """Return whether a table whose columns are only numbered has a basket in each row. Refuse it in doubt."""
    rows = sample.rows(item_columns)
    has_only_flags = are_flags(chain(*rows))
    has_flags_after_ids = are_flags(chain(*(row[1:] for row in rows))) and columns.guessed_id_columns(sample, "onehot")
    if not has_only_flags and not has_flags_after_ids:
        return padding.are_baskets(rows, stem)
    n_values = len(set(chain(*rows)) - {""})
    if n_values > 1 and padding.is_padded(rows) and not padding.count_rows_with_repeats(rows):
        raise InputError(f"{sample.where}: its rows may be flags or items; give --format onehot|lines")
    return False


def _columns_of_printed_lists(sample: SampledCells, dtypes: list[pa.DataType]) -> list[int]:
    text_columns = [index for index, dtype in enumerate(dtypes) if is_text_type(dtype)]
    cells = sample.some_columns(text_columns)
    return [index for index, column in zip(text_columns, cells, strict=True) if printed_lists.are_surely_lists(column)]


def _lines_schema(sample: SampledCells, dtypes: list[pa.DataType], reading: BasketReading) -> BasketSchema:
    """Return the schema of a table with a basket in each row: as text in one column, or else across all of them."""
    guesses = _columns_of_printed_lists(sample, dtypes)
    if reading.item_column is not None or guesses:
        column = columns.choose_column(sample, "item", reading.item_column, guesses)
        if column < len(dtypes) and not is_text_type(dtypes[column]):
            name = sample.names[column]
            raise InputError(f"{sample.where}: column {name!r} does not hold lists of items; choose another")
        return columns.cells_schema(sample, column)

    schema = columns.schema_of(sample, "lines", reading)
    first, *others = schema.item_columns
    is_one_text = not others and is_text_type(dtypes[first])
    if is_one_text and printed_lists.inner_separator(sample.column(first)) not in (None, " "):
        return columns.cells_schema(sample, first)
    return schema
