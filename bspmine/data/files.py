"""An input file, and how it begins.

A file's *content* is what it holds once any gzip is undone, with text as UTF-8. Its *stored* bytes are those on disk.
Its *head* is the first lines of the content, from which its format is guessed. A *position* counts the stored bytes of
a file that can be entered at any line, and the content's bytes of any other.
"""

import gzip
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple, cast

from bspmine.data.transcoding import BYTE_ORDERS, Transcoder, is_seekable
from bspmine.errors import InputError

if TYPE_CHECKING:
    from bspmine.backend.arrays import Bytes

HEAD_BYTES = 2**16
LINE_LIMIT = 2**26
"""The most bytes in a line."""
NOT_TEXT = "not UTF-8 text; give its --encoding, such as cp1252 or utf-16, or save it as UTF-8"
BOM = "\ufeff"

_HEAD_LINES = 20
_LEAST_HEAD_LINES = 3
_BINARY_PERCENT = 1
"""A head with more control characters than this is not text. Real exports have a stray NUL or two."""
_COUNTING_BYTES = 2**22
BUFFER_BYTES = 2**12
"""Python's own buffer has the file system's block size. On Lustre, a look at one line would then read megabytes."""
_CONTROL = re.compile(rb"[\x00\x02-\x08\x0e-\x19]")


class FooterIndex(NamedTuple):
    """Where in a Parquet file its footer begins, its list of row groups, and each group's entry in that list.

    `entry_edges` ends with the end of the last entry. `row_edges` has each group's first row, and then all rows.
    """

    footer_start: int
    list_start: int
    entry_edges: Sequence[int]
    row_edges: Sequence[int]


@dataclass(frozen=True)
class File:
    """One input file.

    Attributes
    ----------
    path, size
        Its path, and the number of its stored bytes.
    kind
        "gzip" stands for text that can only be read from its top: it is `gzipped`, or its encoding is not seekable.
        A Parquet file is of the kind "parquet", whether or not it is `gzipped`.
    line_limit
        The most bytes that a line may have. A memory budget may lower it.
    footer_index
        A Parquet file of several row groups has one, so that a rank can read only its own groups' entries.
    encoding
        The encoding of its text, or None for UTF-8. `in_encoding` sets it.
    closes_rows
        Whether each row of its table ends with a separator that begins no field.
    partition
        The name and the value of each folder such as `shop=north` above it, outermost first. A value may be missing.
    """

    path: str
    size: int
    kind: Literal["text", "gzip", "parquet", "hdf5", "zarr"]
    gzipped: bool = False
    line_limit: int = field(default_factory=lambda: LINE_LIMIT)
    footer_index: FooterIndex | None = field(default=None, compare=False, repr=False)
    encoding: str | None = None
    closes_rows: bool = False
    partition: tuple[tuple[str, str | None], ...] = ()

    def row_at(self, position: int, n_rows: int) -> int:
        """Return the nearest row to a stored byte, if the file's `n_rows` rows were spread evenly over its bytes."""
        return (position * n_rows + self.size // 2) // self.size

    def in_encoding(self, encoding: str | None) -> "File":
        """Return this file of text with the encoding that the user gave, or with None for UTF-8."""
        if encoding is None:
            return self
        if encoding in BYTE_ORDERS:
            encoding = self._by_byte_order_mark(encoding)
        elif self._first_bytes().startswith(BOM.encode()):
            raise InputError(
                f"{self.path}, line 1: has the byte order mark of UTF-8, so it is not {encoding} text; "
                "leave --encoding out, or save all files in one encoding"
            )
        return replace(self, encoding=encoding, kind=self.kind if is_seekable(encoding) else "gzip")

    def _first_bytes(self) -> bytes:
        """Return as many bytes as the longest byte order mark has."""
        with self.open() as (content, _):
            return content.read(len(BOM.encode("utf-32-le")))

    def _by_byte_order_mark(self, encoding: str) -> str:
        """Return the form of UTF-16 or UTF-32 that the file's first character names, as other lines lack that mark."""
        start = self._first_bytes()
        little_endian, big_endian = BYTE_ORDERS[encoding]
        if start.startswith(BOM.encode(big_endian)):
            return big_endian
        if not start or start.startswith(BOM.encode(little_endian)):
            return little_endian
        raise InputError(
            f"{self.path}, line 1: lacks the byte order mark of {encoding} text; "
            f"give its --encoding, such as {little_endian} or {big_endian}"
        )

    def length_of(self, text: "str | bytes | Bytes") -> int:
        """Return by how much the position grows over some whole characters of the content."""
        if self.encoding is None or self.kind != "text":
            return len(text.encode() if isinstance(text, str) else text)
        characters = text if isinstance(text, str) else bytes(text).decode(errors="replace")
        return len(characters.encode(self.encoding, errors="replace"))

    @contextmanager
    def open(self, is_strict: bool = True) -> Iterator[tuple[BinaryIO, BinaryIO]]:
        """Open the file, and give its content and its stored bytes. They are one stream if it is plain UTF-8.

        Bytes that are not of its `encoding` are an error if the reading `is_strict`, and are replaced otherwise.
        """
        buffer_bytes = -1 if self.gzipped else BUFFER_BYTES
        with reading(self.path), open(self.path, "rb", buffer_bytes) as stored:
            content = cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if self.gzipped else stored
            if self.encoding:
                fault = self.not_text if is_strict else None
                content = cast(BinaryIO, Transcoder(content, self.encoding, self.kind == "text", fault))
            yield content, stored

    def head(self, enough: int = LINE_LIMIT) -> tuple[str, bool]:
        """Return the first whole lines, and whether they are the whole file.

        There are 20 lines or more, unless fewer already fill `enough` bytes.
        """
        with self.open() as (content, _):
            head = content.read(HEAD_BYTES)
            if 100 * len(_CONTROL.findall(head)) > _BINARY_PERCENT * len(head):
                before_control, *_ = _CONTROL.split(head, maxsplit=1)
                raise self.not_text(self.length_of(before_control))
            head = _extended(head, content, enough)
            is_whole = not content.read(1)
        if not is_whole:
            last_line_end = max(head.rfind(b"\n"), head.rfind(b"\r"))
            if last_line_end < 0:
                raise self.line_too_long(0)
            head = head[: last_line_end + 1]
        try:
            return head.decode(), is_whole
        except UnicodeDecodeError as error:
            raise self.not_text(error.start) from None

    def not_text(self, position: int) -> InputError:
        """Return the error for bytes at this position that are not text in the file's encoding."""
        if self.encoding is None:
            return LineError(self, position, NOT_TEXT)
        return LineError(self, position, f"not {self.encoding} text; give the right --encoding, or mend the line")

    def place(self, position: int) -> str:
        """Return the path and the line number of a position, for a message. This reads the file up to there."""
        line = 1
        last_byte = b""
        with self.open(is_strict=False) as (content, _):
            n_left = position
            if isinstance(content, Transcoder) and self.kind == "text":
                content.stop_at(position)
                n_left = sys.maxsize
            while n_left > 0:
                text = content.read(min(n_left, _COUNTING_BYTES))
                if not text:
                    break
                # CR LF is one line end, even where two reads divide it.
                line += text.count(b"\n") + text.count(b"\r") - (last_byte + text).count(b"\r\n")
                n_left -= len(text)
                last_byte = text[-1:]
        return f"{self.path}, line {line}"

    def line_too_long(self, position: int) -> InputError:
        """Return the error for a line that passes the `line_limit`, at this byte of the content."""
        return InputError(f"{self.place(position)}: {self.too_long}")

    @property
    def too_long(self) -> str:
        """The cause and the remedy for a line that passes the `line_limit`."""
        cause = f"longer than {self.line_limit // 2**20} MiB"
        if self.line_limit < LINE_LIMIT:
            return f"{cause}, the most that this --memory allows; give more, or check the quotes"
        return f"{cause}; check the line ends and the quotes"


class LineError(InputError):
    """A `problem` at a byte of a file's content. The lines above it are counted only if the message is asked for.

    Many ranks may find a fault, and only one of their messages is shown.
    """

    def __init__(self, file: File, position: int, problem: str) -> None:
        super().__init__(file, position, problem)

    def __reduce__(self) -> tuple[type[InputError], tuple[str]]:
        return InputError, (str(self),)

    def __str__(self) -> str:
        if len(self.args) == 1:  # It has been reworded for a caller in Python.
            return str(self.args[0])
        file, position, problem = self.args
        return f"{file.place(position)}: {problem}"


def _extended(head: bytes, content: BinaryIO, enough: int) -> bytes:
    """Read on until a head has enough lines to show the format."""
    # Where lines are long, two lines beyond the short ones at the top will do, as those may be titles.
    lines_if_long = min(_HEAD_LINES, max(_LEAST_HEAD_LINES, _count_lines(head) + 2))
    while True:
        lines_wanted = _HEAD_LINES if len(head) < enough else lines_if_long
        if _count_lines(head) >= lines_wanted:
            return head
        # A short head doubles, and a long one grows by an eighth.
        step = min(len(head), max(enough, len(head) // 8))
        more = content.read(min(step, LINE_LIMIT - len(head)))
        if not more:
            return head
        head += more


def _count_lines(text: bytes) -> int:
    return max(text.count(b"\n"), text.count(b"\r"))


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn the errors of reading a file in this block into an `InputError` that names the file and a remedy."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{path}: the gzip data is damaged or cut short; copy the file again") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}; check the path and its permissions") from None
