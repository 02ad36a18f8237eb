"""Choose the arrays of a store that make up a table. Where there are several ways to choose, the user is asked.

A table is one array, or the arrays of a group that have the same rows, side by side.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from bspmine.data.finding import natural_order
from bspmine.data.names import printable, some_of
from bspmine.data.stores.arrays import TEXT_KINDS, Store, StoredArray, StoredGroup, joined, text_of
from bspmine.errors import InputError

_MOST_LISTED = 12
_SPARSE_MEMBERS = {"data", "indices", "indptr"}
_COLUMN_LABELS = re.compile(r"((feature|column|col|variable|var)[_ ]?)?names|columns|features|header", re.IGNORECASE)


class ChosenArrays(NamedTuple):
    """Some `arrays` that have the same rows, and the value of `--dataset` that names them.

    `labels` are arrays that may hold the names of a 2-D array's columns.
    """

    dataset: str
    arrays: list[StoredArray]
    labels: list[StoredArray]

    def __str__(self) -> str:
        if len(self.arrays) > 1:
            return f"{printable(self.dataset)} ({len(self.arrays):,} arrays of {self.n_rows:,} rows)"
        shape = " × ".join(f"{length:,}" for length in self.arrays[0].shape or ())
        return f"{printable(self.dataset)} ({shape or 'in another file'})"

    @property
    def n_rows(self) -> int:
        return max(array.n_rows for array in self.arrays)


def choose_arrays(store: Store, where: str, dataset: str | None, option: str) -> ChosenArrays:
    """Return the arrays that `dataset` names, or the store's only table. Messages call the store `where`.

    `dataset` is the path of an array or a group, or those of several arrays with commas between. `option` is its name
    as the caller spells it.
    """
    chooser = _Chooser(store, where, option)
    if dataset and "," in dataset.strip(", ") and store.node(_absolute(dataset)) is None:
        return chooser.side_by_side(dataset)
    node = chooser.node(dataset or "/")
    if isinstance(node, StoredArray):
        return ChosenArrays(node.path, [node], chooser.labels_beside(node))
    return chooser.only_table(node, is_named=bool(dataset))


def _absolute(path: str) -> str:
    return "/" + "/".join(name for name in path.strip().split("/") if name not in ("", "."))


class _Chooser:
    def __init__(self, store: Store, where: str, option: str) -> None:
        self._store = store
        self._where = where
        self._option = option
        self._visited: set[object] = set()

    def node(self, given: str) -> StoredArray | StoredGroup:
        """Return what the user has named, or say what the nearest group above it holds."""
        node = self._store.node("/")
        for name in filter(None, _absolute(given).split("/")):
            if isinstance(node, StoredArray):
                if node.shape is None:
                    break
                remedy = f"give that as {self._option}" if node.path != "/" else f"leave {self._option} out"
                raise InputError(f"{self._where}: has no {given!r}, since {node.path!r} is an array; {remedy}")
            assert node is not None
            self._refuse_pandas(node)
            group = node
            node = self._store.node(joined(group.path, name))
            if node is None:
                members = some_of(group.members) or "nothing"
                raise InputError(f"{self._where}: has no {given!r}; check {self._option}: {group.path} has {members}")
        assert node is not None
        return node

    def side_by_side(self, dataset: str) -> ChosenArrays:
        """Return the arrays whose paths the user has listed."""
        arrays = []
        for path in filter(str.strip, dataset.split(",")):
            node = self.node(path)
            if isinstance(node, StoredGroup):
                raise InputError(f"{self._where}: {path!r} is a group; give {self._option} one group, or only arrays")
            arrays.append(node)
        if len({array.path for array in arrays}) < len(arrays):
            raise InputError(f"{self._where}: {self._option} names an array twice; name each once")
        if len({array.n_rows for array in arrays if array.shape is not None}) != 1:
            lengths = ", ".join(f"{array.name!r} has {array.n_rows:,}" for array in arrays)
            raise InputError(f"{self._where}: the arrays of {self._option} must have the same rows, but {lengths}")
        return ChosenArrays(dataset, arrays, [label for array in arrays for label in self.labels_beside(array)])

    def labels_beside(self, array: StoredArray) -> list[StoredArray]:
        """Return the coordinate of a 2-D array's columns, if it has one."""
        dimension = array.dimension(1)
        label = self._store.node(joined(array.path.rpartition("/")[0], dimension)) if dimension else None
        return [label] if isinstance(label, StoredArray) and labels_columns(label, array) else []

    def only_table(self, group: StoredGroup, is_named: bool) -> ChosenArrays:
        """Return the one table in a group or below it. A group that `is_named` stands for its own arrays."""
        if is_named:
            own, _ = self._look_into(group)
            if len(own) == 1:
                return own[0]
        choices = list(islice(self._choices_below(group), _MOST_LISTED + 1))
        if len(choices) == 1:
            return choices[0]
        if not choices:
            raise InputError(f"{self._where}: has no array with rows in {group.path}; save a table's columns as arrays")
        listed = "; ".join(map(str, choices[:_MOST_LISTED])) + ("; …" if len(choices) > _MOST_LISTED else "")
        remedy = f"give {self._option} one of them, or arrays with commas between"
        raise InputError(f"{self._where}: has several tables; {remedy}: {listed}")

    def _choices_below(self, group: StoredGroup) -> Iterator[ChosenArrays]:
        if group.key in self._visited:
            return
        self._visited.add(group.key)
        choices, subgroups = self._look_into(group)
        for choice in choices:
            yield choice
            # Two tables of equal length may as well be training and test rows as parts of the same rows.
            tables = [array for array in choice.arrays if _is_table_by_itself(array)]
            if len(tables) > 1:
                yield from (ChosenArrays(array.path, [array], []) for array in tables)
        for subgroup in subgroups:
            yield from self._choices_below(subgroup)

    def _look_into(self, group: StoredGroup) -> tuple[list[ChosenArrays], list[StoredGroup]]:
        """Return the tables that a group's own arrays make up, and the groups in it."""
        self._refuse_pandas(group)
        self._refuse_other_layouts(group)
        # A file that keeps the order of creation lists its members so. Any other lists x10 before x2.
        names = sorted(group.members, key=natural_order) if group.members == sorted(group.members) else group.members
        nodes = [self._store.node(joined(group.path, name)) for name in names]
        arrays = [node for node in nodes if isinstance(node, StoredArray)]
        return _tables_of(group.path, arrays), [node for node in nodes if isinstance(node, StoredGroup)]

    def _refuse_pandas(self, group: StoredGroup) -> None:
        if "pandas_type" in group.attributes:
            raise InputError(
                f"{self._where}: {group.path} was written by pandas' HDFStore, which pickles parts of a frame; "
                "load it with pandas.read_hdf, and save it with to_parquet"
            )

    def _refuse_other_layouts(self, group: StoredGroup) -> None:
        """Refuse a group whose arrays are not columns, though some may have the same length."""
        layout = text_of(group.attributes.get("encoding-type"))
        if layout not in ("", "dict"):
            raise InputError(
                f"{self._where}: {group.path} has AnnData's layout {layout!r}; give {self._option} a dense array, "
                "such as X, or save the table with to_df().to_parquet"
            )
        if _SPARSE_MEMBERS.issubset(group.members):
            raise InputError(f"{self._where}: {group.path} is a sparse matrix; save it as LIBSVM, or as a dense array")


def _tables_of(group_path: str, arrays: list[StoredArray]) -> list[ChosenArrays]:
    """Sort a group's arrays into tables. Scalars, and arrays that only describe others, are in none."""
    matrices = [array for array in arrays if array.width > 1]
    labels = [array for array in arrays if any(labels_columns(array, matrix) for matrix in matrices)]
    left_out = {label.name for label in labels} | {text_of(array.attributes.get("bounds")) for array in arrays}
    left_out |= {array.name for array in arrays if array.is_coordinate and array.name == "index"}  # It is pandas'.
    columns = [array for array in arrays if array.shape and array.name not in left_out]

    tables = [table for table in _with_same_rows(columns) if not all(array.is_coordinate for array in table)]
    tables = [table for table in tables if table[0].n_rows > 1] or tables  # Some writers give a scalar one row.
    # An array in another file has no known length. It is refused later unless the user leaves it out.
    elsewhere = [array for array in arrays if array.shape is None]
    if elsewhere and len(tables) <= 1:
        tables = [[array for table in tables for array in table] + elsewhere]

    choices = []
    for table in tables:
        table.sort(key=lambda array: array.width == 1)  # X comes before y, whatever their names.
        is_whole_group = len(tables) == 1 and len(table) > 1
        dataset = group_path if is_whole_group else ",".join(array.path for array in table)
        choices.append(ChosenArrays(dataset, table, labels))
    return choices


def _with_same_rows(arrays: list[StoredArray]) -> Iterator[list[StoredArray]]:
    """Yield the sets of arrays that have the same length, and do not name their first dimension differently."""
    by_length: dict[int, list[StoredArray]] = {}
    for array in arrays:
        by_length.setdefault(array.n_rows, []).append(array)
    for same_length in by_length.values():
        dimensions = dict.fromkeys(array.dimension(0) for array in same_length)
        if len(dimensions.keys() - {None}) <= 1:
            yield same_length
        else:
            yield from ([array for array in same_length if array.dimension(0) == name] for name in dimensions)


def _is_table_by_itself(array: StoredArray) -> bool:
    return array.width > 1 or array.dtype.names is not None


def labels_columns(label: StoredArray, matrix: StoredArray) -> bool:
    """Tell whether an array has a label for each of a 2-D array's columns, and so is no column itself."""
    if label.width != 1 or label.problem or matrix.row_shape != (label.n_rows,) or matrix.holds_characters:
        return False
    if matrix.dimension(1):
        return label.is_coordinate and label.name == matrix.dimension(1) != matrix.dimension(0)
    return label.dtype.kind in TEXT_KINDS and bool(_COLUMN_LABELS.fullmatch(label.name))
