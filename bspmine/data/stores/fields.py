"""Lay the chosen arrays of a store side by side, and name their columns.

A *field* is a run of columns that are decoded alike: a whole array, or one member of an array of records.
A column's *position* is its place among all columns, from 0.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.files import File
from bspmine.data.names import as_text, printable
from bspmine.data.stores.arrays import Store, StoredArray
from bspmine.data.stores.choosing import ChosenArrays, labels_columns
from bspmine.data.stores.conventions import Decoding, decoding_of
from bspmine.data.stores.opening import STORE_NAMES

_UNREADABLE = Decoding("number")


@dataclass(frozen=True)
class StoredField:
    """So many columns of an `array`, from the position `first` on.

    Attributes
    ----------
    array
        Its shape has no rows, so that the files of one table can share their fields.
    member
        The names that lead to the field in an array of records, outermost first.
    problem
        Why the columns cannot be read, as the predicate of a sentence.
    """

    array: StoredArray
    member: tuple[str, ...]
    first: int
    width: int
    decoding: Decoding
    problem: str | None = None

    @property
    def positions(self) -> range:
        return range(self.first, self.first + self.width)

    def columns_in(self, rows: Array) -> Array:
        """Return a view, of shape (rows, width), of the field's values in some contiguous rows of its array."""
        if self.array.holds_characters:
            return rows.view(f"S{rows.shape[1]}")
        values = _member_of(rows, self.member)
        return values[:, None] if values.ndim == 1 else values


@dataclass(frozen=True)
class StoreFile(File):
    """A store, with the table that is read from it.

    Its `size` is that of the table's values, and not what the store takes on disk, so spans of it are whole rows.
    `dataset` names the table as `--dataset` would, and `text_encoding` is that of its bytes if it is not UTF-8.
    """

    n_rows: int = 0
    dataset: str = ""
    text_encoding: str | None = None
    fields: tuple[StoredField, ...] = field(default=(), compare=False, repr=False)

    def __str__(self) -> str:
        """Name the format and the table, so that the user can see a wrong guess."""
        return f"{STORE_NAMES[self.kind]} dataset {printable(self.dataset)}"

    @property
    def arrays(self) -> list[StoredArray]:
        """The arrays that can be read."""
        return list({field.array.path: field.array for field in self.fields if not field.problem}.values())


def store_file(store: Store, file: File, choice: ChosenArrays, encoding: str | None) -> tuple[StoreFile, list[str]]:
    """Return a file with the table that was chosen in it, and the names of that table's columns."""
    fields: list[StoredField] = []
    names: list[str] = []
    matrices = [array for array in choice.arrays if array.width > 1 and not array.problem and len(array.row_shape) == 1]
    for array in choice.arrays:
        for found in _fields_of(array):
            fields.append(replace(found, first=len(names)))
            is_only_matrix = len(choice.arrays) == 1 or (len(matrices) == 1 and array is matrices[0] and not names)
            labels = _labels_of(store, array, choice.labels, encoding) if found.width > 1 else None
            names += labels or _names_of(found, is_only_matrix)

    row_bytes = sum(array.dtype.itemsize * math.prod(array.row_shape) for array in choice.arrays if not array.problem)
    table = StoreFile(
        file.path,
        choice.n_rows * max(1, row_bytes),
        file.kind,
        partition=file.partition,
        n_rows=choice.n_rows,
        dataset=choice.dataset,
        text_encoding=encoding,
        fields=tuple(fields),
    )
    return table, names


def _fields_of(array: StoredArray) -> Iterator[StoredField]:
    """Yield an array's fields, each at position 0. What cannot be read is one column, which the user may leave out."""
    bare = replace(array, shape=(0, *array.row_shape), attributes={}, fill_value=None)
    problem = array.problem or _problem_of(array)
    if problem:
        yield StoredField(bare, (), 0, 1, _UNREADABLE, problem)
        return

    for member, dtype in _members(array.dtype):
        width = array.width * math.prod(dtype.shape)
        # The attributes of an array of records are not those of each member.
        attributes = {} if member else array.attributes
        fill_value = None if array.fill_value is None else _member_of(array.fill_value, member)
        try:
            decoding = decoding_of(dtype.base, attributes, None if dtype.shape else fill_value, width)
            if decoding is None or len(dtype.shape) > 1 or not width:
                raise ValueError(f"holds values of the type {dtype}; save numbers or strings")
            yield StoredField(bare, member, 0, width, decoding)
        except ValueError as error:
            yield StoredField(bare, member, 0, 1, _UNREADABLE, str(error))


def _problem_of(array: StoredArray) -> str | None:
    if "MATLAB_class" in array.attributes:
        return "was saved by MATLAB, which swaps rows and columns; save it with parquetwrite or writematrix"
    if not array.shape:
        return "is a single value, and has no rows; name an array that has"
    if not array.width:
        return "has no columns; name an array that has"
    if len(array.shape) > (1 if array.dtype.names else 2):
        shape = " × ".join(map(str, array.shape))
        return f"has {len(array.shape)} dimensions ({shape}); save it as rows and columns"
    return None


def _members(dtype: np.dtype[Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], np.dtype[Any]]]:
    """Yield the members of a record that are no records themselves, or else the type itself."""
    if dtype.names is None:
        yield path, dtype
        return
    for name in dtype.names:
        yield from _members(dtype[name], (*path, name))


def _member_of(records: Any, member: tuple[str, ...]) -> Any:
    for name in member:
        records = records[name]
    return records


def _names_of(field: StoredField, is_only_matrix: bool) -> list[str]:
    """Name a field's columns. Those of a table's only matrix are numbered, as in any file that has no header."""
    name = ".".join(field.member) or field.array.name or "1"
    is_matrix = bool(field.array.row_shape) and not field.array.holds_characters and not field.problem
    if is_matrix and is_only_matrix:
        return [str(number) for number in range(1, field.width + 1)]
    return [name] if field.width == 1 else [f"{name}_{number}" for number in range(1, field.width + 1)]


def _labels_of(store: Store, matrix: StoredArray, labels: Sequence[StoredArray], encoding: str | None) -> list[str]:
    """Return the names of a 2-D array's columns, if just one of the `labels` has a different string for each."""
    fitting = [label for label in labels if labels_columns(label, matrix)]
    if len(fitting) != 1:
        return []
    label_field = next(_fields_of(fitting[0]))
    if label_field.decoding.meaning != "string":
        return []
    stored = np.empty((fitting[0].n_rows, *fitting[0].row_shape), fitting[0].dtype)
    store.reader(fitting[0])(fitting[0].corner(0), stored)
    cells = label_field.columns_in(stored)[:, 0].tolist()
    names = [cell.decode(encoding, "replace") if encoding and isinstance(cell, bytes) else cell for cell in cells]
    names = [as_text(name).strip() for name in names]
    return names if len(set(names)) == len(names) else []
