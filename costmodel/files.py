"""Read and write stored files safely.

A file that is written through `replacing` appears whole or not at all. A failed read is told apart from a damaged file
by `loading`. A `Document` is a dataclass that is stored as JSON with a kind and a version.
"""

import dataclasses
import errno
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self, TextIO

from costmodel.decoding import DecodingError, decode

PathLike = str | os.PathLike[str]

DAMAGED = "is not as its run wrote it; run the job again"
"""The end of the message about a run's file that makes no sense. The file's path goes before it."""

STORED_IF_SET = {"stored_if_set": True}
"""The metadata of a field that is left out of a document where it is None."""

_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR)
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_READ_FAULT = (None, errno.EINVAL, *_NO_SUCH_FILE, *_FULL_DISK)
"""A damaged archive makes its reader seek to before the start, which gives EINVAL. No read fills a disk."""

_DOCUMENT_START = re.compile(rb'\{"format": "bspmine-([a-z-]+)/')
_START_BYTES = 1024


class FormatError(ValueError):
    """A file or a value that the user gave cannot be used. The message is one line, with the place and the remedy."""


@contextmanager
def loading(path: PathLike) -> Iterator[None]:
    """Wrap a block that reads a file. If the system failed the read, raise that in place of the block's own error.

    A failing disk, a stale handle or a lack of memory may pass, and so must not be taken for a damaged file. zipfile
    and NumPy hide such errors behind their own.
    """
    already_handled = sys.exception()
    try:
        yield
    except Exception as error:
        fault = _system_fault(error, already_handled)
        if fault is None:
            raise
        if isinstance(fault, MemoryError):
            raise fault from None
        assert fault.errno is not None
        remedy = "check its permissions" if isinstance(fault, PermissionError) else "try again"
        unreadable = type(fault)(f"{path}: cannot be read ({os.strerror(fault.errno)}); keep it, and {remedy}")
        unreadable.errno = fault.errno
        raise unreadable from None


def _system_fault(error: BaseException | None, already_handled: BaseException | None) -> OSError | MemoryError | None:
    """Search an error's chain of causes, up to the one that was `already_handled`, for a fault of the system."""
    while error is not None and error is not already_handled:
        if isinstance(error, MemoryError):
            return error
        if isinstance(error, OSError) and error.errno not in _NO_READ_FAULT:
            return error
        error = error.__cause__ or error.__context__
    return None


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
    """Wrap a block that interprets the values from a run's file. If one is wrong, report the file as damaged."""
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError):
        raise FormatError(f"{path}: {DAMAGED}") from None


@contextmanager
def naming(path: PathLike) -> Iterator[None]:
    """Wrap a block that writes to `path`. If the disk is full, name the path and the remedy in the error.

    Where such blocks are nested, the outermost path is named, since that is the one which the user gave.
    """
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL_DISK:
            raise
        cause = os.strerror(error.errno)
        full = OSError(f"{path}: {cause}; free some space or write elsewhere, as nothing was replaced")
        full.errno = error.errno
        raise full from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path to write to. If the block ends without an error, that file is renamed to `path`."""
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
    """Yield a UTF-8 text file, which appears at `path` only if the block ends without an error."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield file


def write_text(path: PathLike, text: str) -> None:
    """Write a UTF-8 text file that appears whole or not at all."""
    with writing_text(path) as file:
        file.write(text)


@dataclasses.dataclass
class Document:
    """A dataclass that is stored as a JSON object, with a "format" such as "bspmine-trace/1" before its fields.

    Attributes
    ----------
    KIND, VERSION
        The two parts of the format. Files of all versions up to `VERSION` can be loaded.
    MADE_BY
        The command that writes such a file, which messages give as the remedy.
    """

    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1
    MADE_BY: ClassVar[str]

    def as_stored(self) -> dict[str, Any]:
        """Return the JSON object that `save` writes."""
        return {"format": f"bspmine-{self.KIND}/{self.VERSION}", **_as_json(self)}

    def save(self, path: PathLike) -> None:
        """Write the document to a file, which appears whole or not at all."""
        with writing_text(path) as file:
            json.dump(self.as_stored(), file, indent=1)
            file.write("\n")

    @classmethod
    def parse(cls, path: PathLike) -> Any:
        """Return a file's JSON. A subclass that has long arrays may override this to read them in less memory."""
        return json.loads(Path(path).read_bytes())

    @classmethod
    def upgrade_fields(cls, stored: dict[str, Any]) -> None:
        """Change the JSON of an earlier release to the present layout, in place. Its values are not checked yet."""

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a document and check all its fields. Raise FormatError if the file is absent, damaged or too new."""
        remedy = f"`{cls.MADE_BY}` writes one"
        try:
            with loading(path):
                stored = cls.parse(path)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError) as error:
            raise FormatError(f"{path}: {error.strerror}; {remedy}") from None
        except json.JSONDecodeError as error:
            raise FormatError(f"{path}, line {error.lineno}: not JSON ({error.msg}); {remedy}") from None
        except (UnicodeDecodeError, RecursionError):
            raise FormatError(f"{path}: not JSON; {remedy}") from None

        kind, _, version = _format_of(stored).partition("/")
        if kind != f"bspmine-{cls.KIND}":
            raise FormatError(f"{path}: not a {cls.KIND} file; {remedy}")
        if version not in [str(known) for known in range(1, cls.VERSION + 1)]:
            raise FormatError(f"{path}: has format version {version}, from a later release; upgrade bspmine")
        cls.upgrade_fields(stored)
        try:
            return decode(cls, stored, cls.KIND)
        except (DecodingError, FormatError) as error:
            raise FormatError(f"{path}: {error}; {remedy}") from None


def _as_json(value: Any) -> Any:
    """Return a value with each dataclass in it as a dict."""
    if isinstance(value, list):
        return [_as_json(entry) for entry in value]
    if isinstance(value, tuple):
        return tuple(_as_json(entry) for entry in value)
    if isinstance(value, dict):
        return {key: _as_json(entry) for key, entry in value.items()}
    if not dataclasses.is_dataclass(value):
        return value
    stored = {}
    for field in dataclasses.fields(value):
        entry = getattr(value, field.name)
        if entry is not None or field.metadata != STORED_IF_SET:
            stored[field.name] = _as_json(entry)
    return stored


def stored_kind(path: PathLike) -> str | None:
    """Return the `KIND` of the document in a file, or None if it holds none."""
    try:
        with loading(path), open(path, "rb") as file:
            start = file.read(_START_BYTES)
            if b"{" not in start:  # The file may be a large table that was given by mistake.
                return None
            opening = _DOCUMENT_START.match(start)
            if opening:  # A model may be large too, and should not be read twice.
                return opening[1].decode()
            stored = json.loads(start + file.read())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise FormatError(f"{path}: {error.strerror}; check the path") from None
    except (ValueError, RecursionError):
        return None
    found = re.fullmatch(r"bspmine-(.+)/.*", _format_of(stored))
    return found[1] if found else None


def _format_of(stored: object) -> str:
    """Return the "format" in any parsed JSON, or an empty string if it has none."""
    return str(stored.get("format", "")) if isinstance(stored, dict) else ""
