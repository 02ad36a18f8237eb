"""Rewrite unusual forms of text into standard CSV, which is all that the parsers know.

The compiled code is loaded only for a file that needs it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bspmine.backend.arrays import Bytes
from bspmine.backend.kernel import kernel
from bspmine.data.chunks import TEXT_WORKLOAD, TextChunk
from bspmine.data.files import File


@kernel("bytes", workload=TEXT_WORKLOAD)
def rewrite_text(rewrite: Callable[..., Any], text: Bytes, *arguments: object) -> tuple[Any, tuple[int]]:
    """Return what a compiled pass over some text does. The units are the text's bytes."""
    return rewrite(text, *arguments), (len(text),)


def with_doubled_quotes(text: Bytes, separator: str, starts_quoted: bool = False, following: bytes = b"") -> Bytes:
    r"""Return a copy of CSV text in whose whole lines each escaped quote is doubled. It has the same length.

    The text `following` it, if it ends with a line, helps to tell an escape from a backslash that ends a field.

    >>> text = np.frombuffer(b'"tray 12\\""\n"C:\\"\n', np.uint8)
    >>> with_doubled_quotes(text, ",").tobytes().decode().split("\n")[:2] == ['"tray 12' + 3 * '"', '"C:\\"']
    True
    """
    from bspmine.data.escapes import rewrite_lines

    copy = np.concatenate([text, np.frombuffer(following, np.uint8)])
    rewrite_text(rewrite_lines, copy, len(text), ord(separator), starts_quoted, True)
    return copy[: len(text)]


def standard_text(file: File, chunk: TextChunk, separator: str, starts_quoted: bool = False) -> Bytes:
    """Return a chunk's text `with_doubled_quotes`.

    Where a chunk of a seekable file ends depends on the ranks, so the text that follows it is read too.
    """
    from bspmine.data.escapes import LOOKAHEAD_BYTES

    following = b""
    if file.kind == "text":
        with file.open(is_strict=False) as (content, _):
            content.seek(chunk.stop)
            following = content.read(LOOKAHEAD_BYTES) + b"\n"
    return with_doubled_quotes(chunk.text, separator, starts_quoted, following)


def single_blanks(text: Bytes, starts_quoted: bool = False) -> Bytes:
    """Return the text with one space for each run of blanks outside quotes, and none at either end of a line."""
    from bspmine.data.tidying import squeeze_blanks

    tidy = np.empty_like(text)
    return tidy[: rewrite_text(squeeze_blanks, text, starts_quoted, tidy)]


def without_closing_separators(text: Bytes, separator: str, width: int) -> Bytes:
    """Return whole records without the separator that follows each one's `width` fields."""
    from bspmine.data.tidying import drop_closing_separators

    tidy = np.empty_like(text)
    return tidy[: rewrite_text(drop_closing_separators, text, ord(separator), width, tidy)]
