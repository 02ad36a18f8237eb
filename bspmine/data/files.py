"""Find the files that DATA names, and look at how each begins."""

import glob
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Literal, cast

from bspmine.errors import InputError

HEAD_BYTES = 2**16
LINE_LIMIT = 2**26
NOT_TEXT = "not UTF-8 text; save it as CSV in UTF-8, or as Parquet"

_NOTES = re.compile(r"(readme|licen[cs]e)(\..*)?|.*\.md", re.IGNORECASE)
_CONTROL = re.compile(rb"[\x00\x02-\x08\x0e-\x19]")


@dataclass(frozen=True)
class File:
    path: str
    size: int
    kind: Literal["text", "gzip", "parquet"]
    gzipped: bool = False
    line_limit: int = field(default_factory=lambda: LINE_LIMIT)
    """A memory budget may lower it."""

    @contextmanager
    def open(self) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """The file's content, and under it the bytes as stored."""
        with reading(self.path), open(self.path, "rb") as stored:
            yield cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if self.gzipped else stored, stored

    def head(self, enough: int = LINE_LIMIT) -> tuple[str, bool]:
        """The first whole lines, and whether they are all. There are 20 or more, or a few that fill `enough` bytes."""
        with self.open() as (content, _):
            head = content.read(HEAD_BYTES)
            is_binary = 100 * len(_CONTROL.findall(head)) > len(head)  # real exports have a stray NUL or two
            short_lines = _lines_in(head)
            while not is_binary and _lines_in(head) < (20 if len(head) < enough else min(20, max(3, short_lines + 2))):
                more = content.read(min(len(head), max(enough, len(head) // 8), LINE_LIMIT - len(head)))
                if not more:
                    break
                head += more
            whole = not content.read(1)
        if is_binary:
            raise InputError(f"{self.path}: {NOT_TEXT}")
        if not whole:
            head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1]
            if not head:
                raise self.line_too_long(0)
        try:
            return head.decode(), whole
        except UnicodeDecodeError as error:
            raise InputError(f"{self.place(error.start)}: {NOT_TEXT}") from None

    def place(self, position: int) -> str:
        """The file and line of a byte of the content, for a message."""
        line, last = 1, b""
        with self.open() as (content, _):
            while position > 0 and (text := content.read(min(position, 2**22))):
                line += text.count(b"\n") + text.count(b"\r") - (last + text).count(b"\r\n")
                position, last = position - len(text), text[-1:]
        return f"{self.path}, line {line}"

    def line_too_long(self, position: int) -> InputError:
        cause = f"{self.place(position)}: longer than {self.line_limit >> 20} MiB"
        if self.line_limit < LINE_LIMIT:
            return InputError(f"{cause}, the most that this --memory allows; give more, or check the quotes")
        return InputError(f"{cause}; check the line ends and the quotes")


def _lines_in(text: bytes) -> int:
    return max(text.count(b"\n"), text.count(b"\r"))


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is damaged or cut short; copy the file again") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}; check the path and its permissions") from None


def find_files(data: str | os.PathLike[str]) -> list[File]:
    """The files of a path, folder or glob, in natural order."""
    name = os.fspath(data)
    with reading(name):
        if os.path.isdir(name):
            paths = [str(path) for path in Path(name).rglob("*") if _is_part(path, name)]
        elif not os.path.exists(name) and re.search(r"[*?\[]", name):
            paths = [path for path in glob.glob(name, recursive=True) if os.path.isfile(path)]
        elif os.path.exists(name) and not os.path.isfile(name):
            raise InputError(f"{name}: not a regular file, so ranks cannot read it in parts; save it to one")
        else:
            paths = [name]
    if not paths:
        raise InputError(f"{name}: no data files here; check the path")
    paths.sort(key=lambda path: [int(s) if s.isdecimal() else s for s in re.split(r"(\d+)", path)])
    return [_identify(path) for path in paths]


def _is_part(path: Path, folder: str) -> bool:
    """Not hidden, a marker such as _SUCCESS, a note to the reader, or in the folder of a run or a prediction."""
    if any(name[0] in "._" for name in path.relative_to(folder).parts) or _NOTES.fullmatch(path.name):
        return False
    return path.is_file() and not any((path.parent / name).exists() for name in ("run.json", "prediction.json"))


def _identify(path: str) -> File:
    with reading(path), open(path, "rb") as stored:
        file = File(path, os.fstat(stored.fileno()).st_size, "text", gzipped=stored.read(2) == b"\x1f\x8b")
    with file.open() as (content, _):
        magic = content.read(5)
    is_parquet = magic[:4] == b"PAR1" and magic[4:] < b" "
    return replace(file, kind="parquet" if is_parquet else "gzip" if file.gzipped else "text")
