"""Look at the top of each file of a table, and decide how to read it."""

import os
from dataclasses import replace
from typing import Any

from bspmine.data.files import File
from bspmine.data.finding import find_files
from bspmine.data.head import Row
from bspmine.data.tables import binary
from bspmine.data.tables.libraries import STORE_LIBRARIES
from bspmine.data.tables.libsvm.source import open_libsvm
from bspmine.data.tables.partition_columns import for_own_columns, keys_of_words, with_keys
from bspmine.data.tables.plan import ColumnPlan, plan_columns
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.source import TablePart, TableSource
from bspmine.data.tables.text_parts import caseless, count_padding, decimals_of, look_at_text
from bspmine.errors import InputError


def open_table(data: str | os.PathLike[str], **options: Any) -> TableSource:
    """Look at the files that `data` names, without reading them through. `options` are the fields of `TableReading`."""
    reading = TableReading.parse(**options)
    files = find_files(data, reading.encoding)
    libsvm_source = open_libsvm(os.fspath(data), files, reading)
    if libsvm_source:
        return libsvm_source
    if reading.dataset and not reading.like and not any(file.kind in STORE_LIBRARIES for file in files):
        raise InputError(f"{files[0].path}: is neither HDF5 nor Zarr; leave {reading.spelled('dataset')} out")

    word_keys = keys_of_words(files, reading)
    parts: list[TablePart] = []
    first_without_keys = None
    plan = None
    for file in files:
        without_keys, rows = _look_at(file, reading, first_without_keys)
        if without_keys is None:
            continue
        first_without_keys = first_without_keys or without_keys
        part = with_keys(without_keys, word_keys, reading)
        if parts and caseless(part.names) != caseless(parts[0].names):
            raise InputError(f"{file.path}: has other columns than {parts[0].file.path}; give files of one kind")
        if plan is None:
            plan = _plan(part, count_padding(without_keys, rows), reading)
        if part.format == "store":
            from bspmine.data.tables.store_parts import check_readable

            check_readable(part, plan, reading)
        else:
            in_file = replace(plan, wanted=[position for position in plan.wanted if position < part.width])
            part = replace(part, decimals=decimals_of(without_keys, rows, in_file, reading))
        parts.append(_deduplicated(part, parts[0]) if parts else part)
    if plan is None:
        raise InputError(f"{os.fspath(data)}: is empty; give a file that has rows in it")
    return TableSource(os.fspath(data), parts, plan)


def _look_at(file: File, reading: TableReading, first_part: TablePart | None) -> tuple[TablePart | None, list[Row]]:
    """Return the file as a part, or None if it has no rows. For CSV, also return the rows of data in its head."""
    if file.kind in STORE_LIBRARIES:
        from bspmine.data.tables.store_parts import look_at_store

        return look_at_store(file, reading, first_part), []
    part = binary.look_at(file, reading.edition)
    if part is not None:
        return part, []
    return look_at_text(file, reading, first_part)


def _plan(part: TablePart, n_padding: int, reading: TableReading) -> ColumnPlan:
    """Return the plan for all parts, from the first. The last `n_padding` columns of its file are empty."""
    if part.key_values:
        return plan_columns(part.file.path, part.columns, for_own_columns(reading, part, n_padding))
    return plan_columns(part.file.path, part.columns, reading, n_padding)


def _deduplicated(part: TablePart, first_part: TablePart) -> TablePart:
    """Return the part with the first one's objects in place of equal ones, so that many files take no more memory."""
    fields = {
        name: getattr(first_part, name) for name in ("names", "decimals", "text", "strings", "numbers", "float32")
    }
    equal_fields = {name: value for name, value in fields.items() if getattr(part, name) == value}
    return replace(part, **equal_fields)
