"""Read a result's CSV file back."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from bspmine.data.files import reading
from bspmine.errors import InputError
from costmodel.files import DAMAGED

R = TypeVar("R")


def read_rows(path: Path, parse: Callable[[dict[str, str]], R], expected: object) -> list[R]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**28))  # a maximal set may have thousands of items
    with reading(str(path)), path.open(encoding="utf-8", newline="") as file:
        reader = csv.DictReader(file)
        try:
            rows = list(map(parse, reader))
        except (ValueError, KeyError, TypeError, csv.Error):
            raise InputError(f"{path}, line {reader.line_num}: {DAMAGED}") from None
    if len(rows) != expected:
        raise InputError(f"{path}: {DAMAGED}")
    return rows
