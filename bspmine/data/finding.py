"""Find the files that a command's DATA names, and tell their kinds. A Zarr store is a folder that counts as a file."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath
from typing import BinaryIO

from bspmine.data.files import BUFFER_BYTES, File, reading
from bspmine.data.partitions import check_same_keys, is_partition_folder, partition_of
from bspmine.errors import InputError

ZARR_METADATA = "zarr.json", ".zarray", ".zgroup"
"""A folder that has one of these files is an array or a group of Zarr."""

_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_NUMPY_START = b"\x93NUMP"
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
_HDF5_STARTS = 0, 512, 1024, 2048
"""HDF5 may follow a block of its user's own, as in MATLAB's files. These starts lie within one read."""
_NOTES = re.compile(r"(readme|licen[cs]e)(\..*)?|.*\.md", re.IGNORECASE)
_RESULTS = {"run.json", "prediction.json"}
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_WILDCARD = re.compile(r"[*?\[]")


def find_files(data: str | os.PathLike[str], encoding: str | None = None) -> list[File]:
    """Return the files of a path, a folder or a glob, in natural order: part-2 comes before part-10.

    `encoding` is that of their text, if it is not UTF-8. Each file has the `partition` that its folders give it, below
    the folder that is named, or from a glob's first wildcard on.
    """
    name = os.fspath(data)
    with reading(name):
        paths, root = _paths_of(name)
    if not paths:
        raise InputError(f"{name}: no data files here; check the path")
    files = [_identify(path, encoding) for path in sorted(paths, key=natural_order)]
    if not any("=" in path for path in paths):
        return files
    files = [replace(file, partition=partition_of(file.path, root)) for file in files]
    check_same_keys(files)
    return files


def _paths_of(name: str) -> tuple[list[str], str]:
    """Return the paths that a name stands for, and the root below which their folders may be partitions."""
    if os.path.isdir(name):
        return list(_data_below(str(PurePath(name)))), name
    if not os.path.exists(name) and _WILDCARD.search(name):
        fixed_parts = takewhile(lambda part: not _WILDCARD.search(part), PurePath(name).parts)
        root = str(PurePath(*fixed_parts))
        return _matches(name, root), root
    if os.path.exists(name) and not os.path.isfile(name):
        raise InputError(f"{name}: not a regular file, so ranks cannot read it in parts; save it to one")
    return [name], name


def _matches(pattern: str, root: str) -> list[str]:
    """Return the files and the Zarr stores that match a glob, and the data in the partition folders that do."""
    paths: dict[str, str] = {}  # A pattern with ** matches a folder and also its files, perhaps spelled otherwise.
    for match in glob.glob(pattern, recursive=True):
        if os.path.isfile(match):
            paths.setdefault(os.path.normpath(match), match)
        elif _is_zarr(match) or is_partition_folder(PurePath(match).name):
            paths.update((path, path) for path in _data_below(os.path.normpath(match)))
    found = list(paths.values())
    if any("=" in path and partition_of(path, root) for path in found):
        # The writers of partitions leave markers and unfinished work beside them.
        found = [path for path in found if not any(map(_is_hidden, PurePath(os.path.relpath(path, root)).parts))]
    stores = {PurePath(path) for path in found if os.path.isdir(path)}
    return [path for path in found if not stores or stores.isdisjoint(PurePath(path).parents)]


def _data_below(folder: str) -> Iterator[str]:
    """Yield the data in a folder and below it: no hidden file, marker such as _SUCCESS, note or result."""
    if _is_zarr(folder):
        yield folder
        return
    with os.scandir(folder) as listing:
        entries = list(listing)
    _refuse_versioned(folder, entries)
    entries = [entry for entry in entries if not _is_hidden(entry.name)]
    has_results = any(entry.name in _RESULTS for entry in entries)
    for entry in entries:
        path = str(PurePath(entry.path))
        if entry.is_dir():
            # A link to any other folder might lead in a circle.
            if not entry.is_symlink() or is_partition_folder(entry.name) or _is_zarr(path):
                yield from _data_below(path)
        elif entry.is_file() and not has_results and not _NOTES.fullmatch(entry.name):
            yield path


def _refuse_versioned(folder: str, entries: list[os.DirEntry[str]]) -> None:
    """Refuse a table whose log says which of its files count. The others hold rows that were deleted or changed."""
    for entry in entries:
        if entry.name in _TABLE_LOGS:
            raise InputError(
                f"{folder}: is a {_TABLE_LOGS[entry.name]} table, whose files may hold deleted rows; write it out as "
                f"plain Parquet, or give the glob '{PurePath(folder, '**', '*.parquet')}' if it was only appended to"
            )


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and not is_partition_folder(name))


def _is_zarr(folder: str) -> bool:
    return any(os.path.isfile(os.path.join(folder, name)) for name in ZARR_METADATA)


def natural_order(path: str) -> list[int | str]:
    """Return a sort key that compares the numbers in names by their values."""
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]


def _identify(path: str, encoding: str | None) -> File:
    """Tell a file's kind from its first bytes, whatever its name."""
    if os.path.isdir(path):
        return File(path, 1, "zarr")  # Its chunks are not listed. The reader gives it the size of its values.
    with reading(path), open(path, "rb", BUFFER_BYTES) as stored:
        size = os.fstat(stored.fileno()).st_size
        is_gzipped = stored.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC
    file = File(path, size, "gzip" if is_gzipped else "text", is_gzipped)
    with file.open() as (content, _):
        magic = content.read(len(_PARQUET_MAGIC))
        next_byte = content.read(1)
        # Text may begin with these letters too, but in Parquet a control character follows them.
        if magic == _PARQUET_MAGIC and next_byte < b" ":
            return replace(file, kind="parquet")
        if _is_hdf5(content):
            return replace(file, kind="hdf5")
    is_numpy = magic + next_byte == _NUMPY_START
    return file if is_numpy else file.in_encoding(encoding)


def _is_hdf5(content: BinaryIO) -> bool:
    content.seek(0)
    top = content.read(_HDF5_STARTS[-1] + len(_HDF5_MAGIC))
    return any(top.startswith(_HDF5_MAGIC, start) for start in _HDF5_STARTS)
