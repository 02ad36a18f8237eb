"""Decide how to read baskets from Weka's ARFF, by its declarations and its first rows.

Weka's own baskets have an attribute for each item, declared as `{t}`, with ? where the item is absent. Others declare
`{0,1}`. Those are *flag* attributes, which give their names as items. Any other nominal attribute is a *category*, and
gives the item "name=value".
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.data.arff import Attribute, read_header
from bspmine.data.arff_rows import ArffRows, read_rows
from bspmine.data.baskets import columns, padding
from bspmine.data.baskets.flags import are_flags_of_one_spelling, parse_flag
from bspmine.data.baskets.guess_long import long_or_other_format
from bspmine.data.baskets.headers import numbered_stem
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.source import BasketPart, BasketSchema
from bspmine.data.baskets.table_sample import SampledCells
from bspmine.data.files import File
from bspmine.data.partitions import keys_of
from bspmine.errors import InputError

_SAMPLE_ROWS = 200


def arff_part(file: File, reading: BasketReading, first_part: BasketPart | None) -> BasketPart | None:
    """Return an ARFF file as a part, or None if it has no rows. It is like a `first_part` of the same attributes."""
    header = read_header(file)
    rows = next(read_rows(file, header, (0, file.size)), None)
    if rows is None:
        return None
    if first_part and first_part.arff and first_part.arff.attributes == header.attributes:
        header = replace(header, attributes=first_part.arff.attributes)
        schema = first_part.schema
    else:
        schema = _schema(file, rows, reading)
    implied = _implied_columns(rows, schema) if schema.format == "onehot" else ()
    return BasketPart(file, schema, body=header.body, skipped=header.n_lines, arff=header, implied_columns=implied)


def _schema(file: File, rows: ArffRows, reading: BasketReading) -> BasketSchema:
    def fetch(wanted: list[int]) -> Iterator[list[object]]:
        return (column.to_pylist() for column in next(rows.pieces(wanted)).table[:_SAMPLE_ROWS].columns)

    attributes = rows.header.attributes
    sample = SampledCells(file.path, rows.header.names, fetch, reading.marks(is_text=False), keys_of(file))
    id_columns = columns.given_id_columns(sample, reading) or _guessed_id_columns(sample, attributes)
    format = reading.format or _guess_format(sample, rows, id_columns, reading)
    if format == "lines" and (reading.item_column is not None or columns.has_long_table_names(sample.names)):
        guesses = columns.named_like_items(sample.names)
        return columns.cells_schema(sample, columns.choose_column(sample, "item", reading.item_column, guesses))
    if format != "onehot":
        return columns.schema_of(sample, format, reading)

    if not sample.other_than(id_columns):
        raise InputError(f"{file.path}: has only an attribute of ids; give a file that has items")
    categories = tuple(index for index in sample.other_than(id_columns) if _is_category(attributes[index]))
    return BasketSchema(
        format, sample.columns, id_columns, category_columns=categories, keys=sample.keys, marks=sample.marks
    )


def _guessed_id_columns(sample: SampledCells, attributes: tuple[Attribute, ...]) -> tuple[int, ...]:
    """Return the attribute of ids, if there is one. Only its name shows that a category holds ids."""
    return columns.guessed_id_columns(sample, "categorical" if _is_category(attributes[0]) else "onehot")


def _declared_values(attribute: Attribute) -> list[str]:
    """Return a nominal attribute's values. Some files declare ? first, so that a sparse row may leave it out."""
    return [value for value in attribute.values if value != "?"]


def _is_flag(attribute: Attribute) -> bool:
    return are_flags_of_one_spelling(_declared_values(attribute))


def _is_category(attribute: Attribute) -> bool:
    return attribute.kind == "nominal" and not _is_flag(attribute)


def _guess_format(sample: SampledCells, rows: ArffRows, id_columns: tuple[int, ...], reading: BasketReading) -> str:
    """Return the format that the attributes fit, or refuse them if they fit two or none."""
    attributes = rows.header.attributes
    flag_columns = {index for index, attribute in enumerate(attributes) if _is_flag(attribute)}
    other_names = [name for index, name in enumerate(sample.names) if index not in flag_columns]
    if reading.item_column is not None or columns.has_long_table_names(other_names):
        return long_or_other_format(sample, reading)

    item_columns = sample.other_than(id_columns)
    stem = numbered_stem([sample.columns[index] for index in item_columns])
    has_only_words = not flag_columns and all(attributes[index].kind != "numeric" for index in item_columns)
    if stem is not None and has_only_words and padding.are_baskets(sample.rows(item_columns), stem):
        return "lines"

    categories = [index for index in item_columns if _is_category(attributes[index])]
    with_other_cells = _attributes_with_other_cells(rows, sample.marks)
    for index in item_columns:
        if attributes[index].kind != "nominal" and index in with_other_cells:
            raise InputError(f"{sample.where}: attribute {sample.names[index]!r} has no flags, so {columns.ASK_FORMAT}")
    if not categories:
        return "onehot"
    if len(categories) == len(item_columns):
        return "categorical"
    flags = [attributes[index] for index in item_columns if not _is_category(attributes[index])]
    two_valued = next((flag for flag in flags if len(_declared_values(flag)) != 1), None)
    if two_valued:
        raise InputError(
            f"{sample.where}: attribute {two_valued.name!r} may be a flag, or a category as "
            f"{sample.names[categories[0]]!r} is; give --format onehot for an item only where it is set, "
            "or --format categorical for one for each of its values"
        )
    return "onehot"


def _attributes_with_other_cells(rows: ArffRows, marks: tuple[str, ...]) -> set[int]:
    """Return the attributes that have a cell that is no flag."""
    others = [cell for cell in pc.unique(rows.cells).to_pylist() if parse_flag(cell, marks) is None]
    return _attributes_with(rows, others, np.ones(rows.n_rows, bool))


def _attributes_with(rows: ArffRows, cells: list[str], is_chosen: np.ndarray) -> set[int]:
    """Return the attributes that have one of these cells in the chosen rows."""
    has_cell = pc.is_in(rows.cells, pa.array(cells, pa.string())).to_numpy(zero_copy_only=False)
    return set(np.unique(rows.attributes[has_cell & np.repeat(is_chosen, np.diff(rows.offsets))]).tolist())


def _implied_columns(rows: ArffRows, schema: BasketSchema) -> tuple[int, ...]:
    """Return the attributes that give an item where a sparse row leaves them out, as it then has their first value.

    A file that declares `{t}` and writes the t in its sparse rows cannot mean that. It leaves out the absent items.
    """
    attributes = rows.header.attributes
    categories = set(schema.category_columns)
    set_flags = [
        index for index in schema.item_columns if index not in categories and parse_flag(attributes[index].absent)
    ]
    first_values = list({str(attributes[index].absent) for index in set_flags})
    if _attributes_with(rows, first_values, rows.is_sparse).intersection(set_flags):
        set_flags = []
    return tuple(sorted([*set_flags, *(index for index in categories if attributes[index].absent != "?")]))
