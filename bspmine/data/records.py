"""Cut a rank's part of a CSV file into chunks of whole records, and find the line of a record for a message.

A *record* is one row of the file. It is one line, unless a quoted field holds a line end. A *span* is a range of the
file's bytes, and has the records that begin in it. A file's *width* is the number of fields in each record.
"""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np

from bspmine.backend.arrays import Bytes
from bspmine.data.chunks import Span, TextChunk, read_chunks
from bspmine.data.files import File, LineError
from bspmine.data.head import split_fields
from bspmine.data.quotes import TextScan, first_record_end, has_backslash_quote, last_line_end, scan_quotes
from bspmine.data.rewriting import single_blanks, standard_text, without_closing_separators
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget

LINE_DIVISOR = 16
"""A line may take the budget divided by this, since it is copied several times."""
MAX_CHUNK_BYTES = 2**22
_MIB = 2**20
_MIN_LINE_MIB = 2
_MAX_NARROW_WIDTH = 32
_CHUNK_BYTES_PER_COLUMN = 2**14
"""Each column of a chunk has a fixed cost, so a file that is not narrow is read in larger chunks."""
_CHUNKS_PER_LINE_LIMIT = 4
_ESCAPE_IN_LINE = re.compile(r'[^\r\n]*\\"')
_RECORD_BYTES = 2**12
"""The search for the end of one record begins with so many bytes, and doubles them."""


class RecordRange(NamedTuple):
    """Where a chunk of records lies in a file. It is read again only to find the line for a message."""

    file: File
    position: int
    stop: int
    size: int
    separator: str
    width: int

    def text(self) -> str:
        """Return the chunk as standard CSV, with one character for each of its `size` bytes of UTF-8."""
        with self.file.open() as (content, _):
            content.seek(self.position)
            text = np.frombuffer(bytearray(content.read(self.size) + b"\n"), np.uint8)
        if has_backslash_quote(text):
            text = standard_text(self.file, TextChunk(text, self.position, end=self.stop), self.separator)
        return text.tobytes().decode("latin-1")

    def position_of(self, text_above: str) -> int:
        """Return the position that follows the start of `text`."""
        return self.position + self.file.length_of(text_above.encode("latin-1"))

    def place(self, row: int) -> str:
        """Return the file and the line of the chunk's record with this index."""
        text = self.text()
        records = split_records(text, self.separator, self.width, self.file.closes_rows)
        start, _ = next(islice(records, row, None))
        return self.file.place(self.position_of(text[:start]))


@dataclass
class Records:
    """A chunk of whole records, whose quotes are those of standard CSV. The next chunk overwrites its text.

    Its `scan` may also have taken in the start of the next record. Its `text` is for a parser: exactly one separator
    stands between two fields, and none after the last.
    """

    file: File
    chunk: TextChunk
    separator: str
    width: int
    scan: TextScan
    text: Bytes = field(init=False)

    def __post_init__(self) -> None:
        self.text = self.chunk.text
        if self.separator == " ":
            self.text = single_blanks(self.text)
        elif self.file.closes_rows:
            self.text = without_closing_separators(self.text, self.separator, self.width)

    @property
    def place(self) -> Callable[[int], str]:
        """A function from a record's index to its file and line. It still works once the text has been overwritten."""
        return self._range.place

    @property
    def _range(self) -> RecordRange:
        chunk = self.chunk
        size = len(chunk.text) - chunk.is_last
        return RecordRange(self.file, chunk.position, chunk.stop, size, self.separator, self.width)

    def check_encoding(self) -> None:
        """Refuse text that is not UTF-8. Arrow checks only the fields that it converts to strings."""
        if self.scan.is_ascii:
            return
        try:
            str(self.chunk.text.data, "utf-8")
        except UnicodeDecodeError as error:
            raise self.file.not_text(self.chunk.position + error.start) from None

    def fault(self, cause: Exception) -> InputError:
        """Return the error for a chunk that a parser has refused. It names the line at fault, if that can be found."""
        try:
            self.check_encoding()
            self._check_widths()
        except InputError as error:
            return error
        except csv.Error:
            pass
        return InputError(f"{self.file.place(self.chunk.position)} or later: {cause}; mend the file")

    def _check_widths(self) -> None:
        text = self.chunk.text.tobytes().decode("latin-1")
        for start, fields in split_records(text, self.separator, self.width, self.file.closes_rows):
            if len(fields) != self.width:
                remedy = "mend the line; a value that holds the separator needs quotes, with no space before them"
                if _ESCAPE_IN_LINE.match(text, start):
                    remedy = "mend the line; if a backslash escapes a quote in it, write two quotes instead"
                problem = f"has {len(fields)} fields where the table has {self.width}; {remedy}"
                raise LineError(self.file, self._range.position_of(text[:start]), problem)


def records_in(
    file: File, content: BinaryIO, first: int, span: Span, separator: str, width: int, chunk_bytes: int = 0
) -> Iterator[Records]:
    """Yield the records that begin in a span, a chunk at a time.

    In plain text, the span's first record begins at byte `first`. In gzip, the file's first record does. `chunk_bytes`
    asks for larger chunks than usual. The end of a record that passes the span is read from the open `content`.
    """
    position = first
    text: Bytes
    scan: TextScan

    def after_last_record(buffer: bytearray, filled: int) -> int:
        nonlocal text, scan
        text, scan = scan_records(file, TextChunk(np.frombuffer(buffer, np.uint8, filled), position), separator)
        return scan.end

    if width > _MAX_NARROW_WIDTH:
        chunk_bytes = max(chunk_bytes, _CHUNK_BYTES_PER_COLUMN * width)
    chunk_bytes = min(chunk_bytes, MAX_CHUNK_BYTES, file.line_limit // _CHUNKS_PER_LINE_LIMIT)

    for chunk in read_chunks(file, first, span, after_last_record, chunk_bytes):
        position = chunk.stop
        if chunk.is_last:  # No cut has looked at it.
            text, scan = scan_records(file, chunk, separator)
        if scan.end == len(chunk.text):
            yield Records(file, chunk._replace(text=text[: scan.end]), separator, width, scan)
            continue

        # The span's last line ends inside quotes, so its record goes on in the next span.
        start = chunk.position + file.length_of(text[: scan.end])
        if scan.end:
            yield Records(file, TextChunk(text[: scan.end], chunk.position, end=start), separator, width, scan)
        rest = rest_of_record(file, content, start, separator, starts_quoted=False)
        yield Records(file, rest, separator, width, scan_quotes(rest.text, separator))


def scan_records(file: File, chunk: TextChunk, separator: str, starts_quoted: bool = False) -> tuple[Bytes, TextScan]:
    """Return a chunk's text as standard CSV, and its scan. The text may lack a last line that is not whole."""
    scan = scan_quotes(chunk.text, separator, starts_quoted)
    if not scan.has_backslash_quote:
        return chunk.text, scan
    text = standard_text(file, _whole_lines(file, chunk), separator, starts_quoted)
    return text, scan_quotes(text, separator, starts_quoted)


def _whole_lines(file: File, chunk: TextChunk) -> TextChunk:
    """Return a chunk that knows where it ends, without any line that it has only a part of."""
    if chunk.end is not None:
        return chunk
    text = chunk.text[: last_line_end(chunk.text)]
    return TextChunk(text, chunk.position, end=chunk.position + file.length_of(text))


def rest_of_record(file: File, content: BinaryIO, position: int, separator: str, starts_quoted: bool) -> TextChunk:
    """Return the text from the line that begins at this position to the end of its record, with a line end."""
    written = bytearray()
    content.seek(position)
    while len(written) < file.line_limit:
        more = content.read(min(max(_RECORD_BYTES, len(written)), file.line_limit - len(written)))
        written = written + (more or b"\n")
        text = np.frombuffer(written, np.uint8)
        may_have_escapes = has_backslash_quote(text)
        if may_have_escapes:
            text = standard_text(file, _whole_lines(file, TextChunk(text, position)), separator, starts_quoted)
        end = first_record_end(text, ord(separator), starts_quoted)
        if end:
            return TextChunk(text[:end], position, end=position + file.length_of(text[:end]))
        if not more:
            remedy = "write two quotes for any that a backslash escapes" if may_have_escapes else "double it"
            raise LineError(file, position, f"a quote is never closed; close it or {remedy}")
    raise LineError(file, position, file.too_long)


def within_budget(file: File, budget: MemoryBudget) -> File:
    """Return the file with its limit on the length of a line lowered to what the budget allows."""
    if not budget.limit:
        return file
    mebibytes = max(_MIN_LINE_MIB, budget.bytes // LINE_DIVISOR // _MIB)
    return replace(file, line_limit=min(file.line_limit, mebibytes * _MIB))


def split_records(text: str, separator: str, width: int, closes_rows: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield each record's position in the text, and its fields. This is slow, and meant for a few records.

    Blank records of another width are skipped, as the parsers skip them, so the records have the parsers' indices.
    """
    for fields, start, _, _ in split_fields(text, separator):
        if closes_rows and len(fields) == width + 1 and not fields[-1].strip():
            fields.pop()
        if len(fields) == width or "".join(fields).strip():
            yield start, fields
