"""Find the files that a command's DATA names, and tell their kinds."""

import glob
import os
import re
from dataclasses import replace
from pathlib import Path

from bspmine.data.files import BUFFER_BYTES, File, reading
from bspmine.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_NOTES = re.compile(r"(readme|licen[cs]e)(\..*)?|.*\.md", re.IGNORECASE)


def find_files(data: str | os.PathLike[str], encoding: str | None = None) -> list[File]:
    """Return the files of a path, a folder or a glob, in natural order: part-2 comes before part-10.

    `encoding` is that of their text, if it is not UTF-8.
    """
    name = os.fspath(data)
    with reading(name):
        paths = _paths_of(name)
    if not paths:
        raise InputError(f"{name}: no data files here; check the path")
    return [_identify(path, encoding) for path in sorted(paths, key=_natural_order)]


def _paths_of(name: str) -> list[str]:
    if os.path.isdir(name):
        return [str(path) for path in Path(name).rglob("*") if _is_data_file(path, name)]
    is_glob = not os.path.exists(name) and re.search(r"[*?\[]", name)
    if is_glob:
        return [path for path in glob.glob(name, recursive=True) if os.path.isfile(path)]
    if os.path.exists(name) and not os.path.isfile(name):
        raise InputError(f"{name}: not a regular file, so ranks cannot read it in parts; save it to one")
    return [name]


def _natural_order(path: str) -> list[int | str]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", path)]


def _is_data_file(path: Path, folder: str) -> bool:
    """Return whether a path in a folder is data, and no hidden file, marker such as _SUCCESS, note or result."""
    is_hidden = any(name.startswith((".", "_")) for name in path.relative_to(folder).parts)
    if is_hidden or _NOTES.fullmatch(path.name) or not path.is_file():
        return False
    is_result = any((path.parent / name).exists() for name in ("run.json", "prediction.json"))
    return not is_result


def _identify(path: str, encoding: str | None) -> File:
    """Tell a file's kind from its first bytes, whatever its name."""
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
    return replace(file, encoding=encoding)
