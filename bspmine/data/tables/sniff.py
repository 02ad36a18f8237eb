"""Look at the top of each file of a table, and decide how to read it."""

import os
from dataclasses import replace
from typing import Any

from bspmine.data.files import File
from bspmine.data.finding import find_files
from bspmine.data.head import Row
from bspmine.data.tables import binary
from bspmine.data.tables.libsvm.source import open_libsvm
from bspmine.data.tables.plan import plan_columns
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

    parts: list[TablePart] = []
    plan = None
    for file in files:
        first_part = parts[0] if parts else None
        part, rows = _look_at(file, reading, first_part)
        if part is None:
            continue
        if first_part and caseless(part.names) != caseless(first_part.names):
            raise InputError(f"{file.path}: has other columns than {first_part.file.path}; give files of one kind")
        if plan is None:
            plan = plan_columns(file.path, part.columns, reading, count_padding(part, rows))
        part = replace(part, decimals=decimals_of(part, rows, plan, reading))
        parts.append(_deduplicated(part, first_part) if first_part else part)
    if plan is None:
        raise InputError(f"{os.fspath(data)}: is empty; give a file that has rows in it")
    return TableSource(os.fspath(data), parts, plan)


def _look_at(file: File, reading: TableReading, first_part: TablePart | None) -> tuple[TablePart | None, list[Row]]:
    """Return the file as a part, or None if it has no rows. For CSV, also return the rows of data in its head."""
    part = binary.look_at(file)
    if part is not None:
        return part, []
    return look_at_text(file, reading, first_part)


def _deduplicated(part: TablePart, first_part: TablePart) -> TablePart:
    """Return the part with the first one's objects in place of equal ones, so that many files take no more memory."""
    fields = {name: getattr(first_part, name) for name in ("names", "decimals", "text", "strings")}
    equal_fields = {name: value for name, value in fields.items() if getattr(part, name) == value}
    return replace(part, **equal_fields)
