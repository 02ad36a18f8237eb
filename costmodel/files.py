"""Files that appear whole or not at all, and versioned JSON documents as dataclasses."""

import dataclasses
import errno
import json
import os
import re
import sys
import types
import typing
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self, TextIO

PathLike = str | os.PathLike[str]


DAMAGED = "is not as its run wrote it; run the job again"
_OPENING = re.compile(rb'\{"format": "bspmine-([a-z-]+)/')


class FormatError(ValueError):
    """A stored file cannot be used. The message is one line that names the file and the remedy."""


_NO_SUCH_FILE = errno.ENOENT, errno.ENOTDIR, errno.EISDIR
_FULL_DISK = errno.ENOSPC, errno.EDQUOT, errno.EFBIG


def _system_fault(error: BaseException | None, outer: BaseException | None) -> OSError | MemoryError | None:
    """Return the system's own error behind a library's, if there is one. `outer` was being handled before."""
    while error is not None and error is not outer:
        if isinstance(error, MemoryError):
            return error
        # A damaged archive makes its reader seek to before the start, which gives EINVAL. No read fills a disk.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL, *_NO_SUCH_FILE, *_FULL_DISK):
            return error
        error = error.__cause__ or error.__context__
    return None


@contextmanager
def loading(path: PathLike) -> Iterator[None]:
    """The block reads a file. If the system failed it, that is raised in place of whatever the block made of it.

    A failing disk, a stale handle or a lack of memory may pass, and so must not be taken for damage. zipfile and
    NumPy hide such errors behind their own.
    """
    outer = sys.exception()
    try:
        yield
    except Exception as error:
        fault = _system_fault(error, outer)
        if fault is None:
            raise
        if isinstance(fault, MemoryError):
            raise fault from None
        assert fault.errno is not None
        remedy = "check its permissions" if isinstance(fault, PermissionError) else "try again"
        unreadable = type(fault)(f"{path}: cannot be read ({os.strerror(fault.errno)}); keep it, and {remedy}")
        unreadable.errno = fault.errno
        raise unreadable from None


def exists(path: PathLike) -> bool:
    """Return whether a file is there. Unlike `os.path.exists`, this raises an error if the system cannot tell."""
    with loading(path):
        try:
            os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return False
    return True


@contextmanager
def checking(path: PathLike) -> Iterator[None]:
    """The block makes sense of a run's file, so what goes wrong with a value there means that the file is damaged."""
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError):
        raise FormatError(f"{path}: {DAMAGED}") from None


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """A full disk says neither where it is nor what to do. The outermost place is the one that the user gave."""
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL_DISK:
            raise
        full = OSError(
            f"{path}: {os.strerror(error.errno)}; free some space or write elsewhere, as nothing was replaced"
        )
        full.errno = error.errno
        raise full from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place if the block ends well."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{path}: is a folder; give the name of a file")
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
    try:
        with naming(target):
            yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing_text(path: PathLike) -> Iterator[TextIO]:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield file


def write_text(path: PathLike, text: str) -> None:
    with writing_text(path) as file:
        file.write(text)


@dataclasses.dataclass
class Document:
    """A dataclass that is stored as JSON under a `format` such as "bspmine-trace/1"."""

    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1
    MADE_BY: ClassVar[str]

    def as_stored(self) -> dict[str, Any]:
        return {"format": f"bspmine-{self.KIND}/{self.VERSION}", **dataclasses.asdict(self)}

    def save(self, path: PathLike) -> None:
        with writing_text(path) as file:
            json.dump(self.as_stored(), file, indent=1)
            file.write("\n")

    @classmethod
    def parse(cls, path: PathLike) -> Any:
        """Return a file's JSON. A kind with long arrays may read those in a leaner way."""
        return json.loads(Path(path).read_bytes())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        remedy = f"`{cls.MADE_BY}` writes one"
        try:
            with loading(path):
                fields = cls.parse(path)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            raise FormatError(f"{path}: {error.strerror}; {remedy}") from None
        except json.JSONDecodeError as error:
            raise FormatError(f"{path}, line {error.lineno}: not JSON ({error.msg}); {remedy}") from None
        except (UnicodeDecodeError, RecursionError):
            raise FormatError(f"{path}: not JSON; {remedy}") from None
        kind, _, version = str(fields.get("format") if isinstance(fields, dict) else "").partition("/")
        if kind != f"bspmine-{cls.KIND}":
            raise FormatError(f"{path}: not a {cls.KIND} file; {remedy}")
        if version not in [str(known) for known in range(1, cls.VERSION + 1)]:
            raise FormatError(f"{path}: has format version {version}, from a later release; upgrade bspmine")
        try:
            return _decode(cls, fields, cls.KIND)
        except FormatError as error:
            raise FormatError(f"{path}: {error}; {remedy}") from None


def stored_kind(path: PathLike) -> str | None:
    """Return the `KIND` of the document in a file, or None if it holds none."""
    try:
        with loading(path), open(path, "rb") as file:
            start = file.read(1024)
            if b"{" not in start:  # The file may be a large table, given by mistake.
                return None
            if opening := _OPENING.match(start):  # A model may be large too, and is not to be read twice.
                return opening[1].decode()
            fields = json.loads(start + file.read())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FormatError(f"{path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError):
        return None
    name = fields.get("format") if isinstance(fields, dict) else None
    found = re.fullmatch(r"bspmine-(.+)/.*", str(name))
    return found[1] if found else None


def _decode(kind: Any, value: Any, place: str) -> Any:
    """Build `kind` from parsed JSON, checking each value against its annotation."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if origin is types.UnionType:
        for option in arguments[:-1]:
            try:
                return _decode(option, value, place)
            except FormatError:
                continue
        return _decode(arguments[-1], value, place)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        present = {}
        for field in dataclasses.fields(kind):
            if field.name in value:
                present[field.name] = _decode(hints[field.name], value[field.name], f"{place}.{field.name}")
            elif field.default is field.default_factory is dataclasses.MISSING:
                raise FormatError(f"{place} has no {field.name!r}")
        return kind(**present)
    if origin is list and isinstance(value, list):
        return [_decode(arguments[0], entry, f"{place}[{i}]") for i, entry in enumerate(value)]
    if origin is tuple and isinstance(value, list) and len(value) == len(arguments):
        return tuple(_decode(option, entry, place) for option, entry in zip(arguments, value, strict=True))
    if origin is dict and isinstance(value, dict):
        return {key: _decode(arguments[1], entry, f"{place}.{key}") for key, entry in value.items()}
    if type(value) in (int, float) and not 0 <= value < float("inf"):
        raise FormatError(f"{place} is {value}, where a finite number of 0 or more belongs")
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise FormatError(f"{place} has the wrong type")
