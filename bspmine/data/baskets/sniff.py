"""Open a source of baskets: look at the top of each file, decide how to read it, and check that the files are alike.

Each file becomes a *part*. The functions that make one return None for a file that has no rows.
"""

import os
from dataclasses import replace
from typing import Any

from bspmine.data.baskets.columns import has_long_table_names, id_keys, named_like_ids, named_like_items
from bspmine.data.baskets.foreign import refuse_arrays
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.partitions import with_partitions
from bspmine.data.baskets.source import BasketPart, BasketSchema, BasketSource
from bspmine.data.baskets.text_parts import text_part
from bspmine.data.files import File
from bspmine.data.finding import find_files
from bspmine.data.names import find
from bspmine.data.partitions import keys_of
from bspmine.errors import InputError


def open_source(data: str | os.PathLike[str], **options: Any) -> BasketSource:
    """Look at the files that `data` names, without reading them through. `options` are those of `BasketReading`."""
    reading = BasketReading.parse(**options)
    parts: list[BasketPart] = []
    known_schemas: dict[object, BasketSchema] = {}
    for file in find_files(data, reading.encoding):
        refuse_arrays(file)
        first_part = parts[0] if parts else None
        if file.kind == "parquet":
            part = _parquet_part(file, reading, known_schemas)
        else:
            part = text_part(file, reading, first_part)
        if part is None:
            continue
        if first_part:
            _check_alike(part, first_part)
        parts.append(part)
    if not parts:
        raise InputError(f"{os.fspath(data)}: is empty; give a file that has baskets in it")

    # A part whose baskets all have one item shows no separator, yet its names may hold spaces. It takes the others'.
    separator = next((part.separator for part in parts if part.separator), " ")
    parts = [part if part.separator or part.schema.columns else replace(part, separator=separator) for part in parts]
    drop_items = tuple(sorted({str(item).strip() for item in reading.drop_items}))
    has_given_ids = bool(reading.basket_column)
    return BasketSource(
        os.fspath(data), with_partitions(parts), drop_items, reading.cache, reading.missing, has_given_ids
    )


def _check_alike(part: BasketPart, first_part: BasketPart) -> None:
    """Refuse a part whose rows mean something else than those of the first."""
    if _signature(part.schema) != _signature(first_part.schema):
        raise InputError(
            f"{part.file.path}: is {_describe(part)}, but {first_part.file.path} is {_describe(first_part)}; "
            "give files of one kind"
        )


def _signature(schema: BasketSchema) -> tuple[object, ...]:
    """Return what all parts must share. One-hot and categorical tables may differ in their columns."""
    long_names = []
    if schema.format == "long":
        long_names = [schema.names[column].casefold() for column in schema.used_columns]
    is_table = bool(schema.columns)
    # The columns of a table with no header are named by their numbers.
    lacks_header = is_table and schema.columns[-1] == str(len(schema.columns))
    return schema.format, long_names, is_table, lacks_header


def _describe(part: BasketPart) -> str:
    return str(part.schema) if part.skipped else f"{part.schema} with no header"


def _may_use_index(name: str, names: list[str], reading: BasketReading) -> bool:
    """Return whether the index of this name, among the columns `names` of pandas' Parquet, may hold ids or items."""
    if name.startswith("__index_level"):
        return False
    is_given = any(find(key, names) == [names.index(name)] for key in id_keys(reading.basket_column, names))
    has_long_name = has_long_table_names(names) and bool(named_like_ids([name]) or named_like_items([name]))
    return is_given or has_long_name or reading.item_column is not None or reading.format == "long"


def _parquet_part(file: File, reading: BasketReading, known_schemas: dict[object, BasketSchema]) -> BasketPart | None:
    """Return a Parquet file as a part. The first file that has some columns decides for all, in `known_schemas`."""
    from bspmine.data.arrow import parquet, with_footer_index
    from bspmine.data.baskets.guess_typed import typed_schema

    with parquet(file) as opened:
        file = with_footer_index(file, opened)
        arrow_schema = opened.schema_arrow
        names = arrow_schema.names
        if len(set(names)) < len(names):
            raise InputError(f"{file.path}: two columns have one name; rename one")

        # As in a DataFrame, pandas' index holds no items. But one with a name may hold the ids.
        index_columns = (arrow_schema.pandas_metadata or {}).get("index_columns", ())
        for name in index_columns:
            if name in names and not _may_use_index(name, names, reading):
                arrow_schema = arrow_schema.remove(arrow_schema.get_field_index(name))
        names = arrow_schema.names
        if not names or not opened.metadata.num_rows:
            return None

        def first_rows(columns: list[int], n_rows: int) -> Any:
            wanted = [names[column] for column in columns]
            return next(opened.iter_batches(n_rows, columns=wanted, use_threads=False)).select(wanted)

        fields = tuple(zip(names, arrow_schema.types, strict=True))
        if fields not in known_schemas:
            known_schemas[fields] = typed_schema(file.path, arrow_schema, first_rows, reading, keys_of(file))
    return BasketPart(file, known_schemas[fields])
