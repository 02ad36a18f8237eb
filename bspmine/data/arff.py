"""Read the header of a file in Weka's ARFF, which declares each column in an @attribute line above @data."""

import io
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from bspmine.data.files import BOM, File
from bspmine.data.java_dates import strptime_format
from bspmine.errors import InputError

_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
"""What a letter stands for after a backslash in quotes. Any other character stands for itself."""
_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
"""A text in single or double quotes, inside which a backslash escapes the next character."""
_START = re.compile(rf"{BOM}?(\s*%[^\r\n]*)*+\s*(?P<declaration>@(relation|attribute)\b)?", re.IGNORECASE)
_ATTRIBUTE = re.compile(rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?P<type>[^\s%].*)", re.IGNORECASE)
_DATE = re.compile(rf"date\s*(?P<format>{_QUOTED}|[^%{{]*)", re.IGNORECASE)
_NOMINAL = re.compile(rf"\{{(?P<values>(?:{_QUOTED}|[^}}])*)\}}")
_COMMENT = re.compile(rf"(?P<quoted>{_QUOTED})|%.*")
_BETWEEN_COMMAS = re.compile(rf"\s*({_QUOTED}|[^,]+)")
_BETWEEN_BLANKS = re.compile(rf"{_QUOTED}|\S+")
_NUMERIC_TYPES = "numeric", "real", "integer"
_ISO_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"
_EPOCH = datetime.fromtimestamp(0, UTC)


class Attribute(NamedTuple):
    """One column. A nominal one has `values`, and a date has a `date_format` for strptime, if that is known."""

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    values: tuple[str, ...] = ()
    date_format: str = ""

    @property
    def absent(self) -> str | None:
        """The cell that a sparse row leaves out. It stands for the number 0, and a string has none."""
        if self.kind == "numeric":
            return "0"
        if self.kind == "date" and self.date_format:
            return _EPOCH.strftime(self.date_format)
        return self.values[0] if self.values else None


@dataclass(frozen=True)
class ArffHeader:
    """The `attributes` of a file whose rows begin at the position `body`, after `n_lines` lines."""

    attributes: tuple[Attribute, ...]
    body: int
    n_lines: int

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(attribute.name for attribute in self.attributes)


def is_arff(file: File, head: str) -> bool:
    """Tell whether a file with this head is ARFF. It is read further only if the head has nothing but comments."""
    start = _START.match(head)
    assert start
    if start["declaration"] or start.end() < len(head) or "%" not in head:
        return bool(start["declaration"])
    with closing(_lines(file)) as lines:
        first_line = next((line for _, line, _ in lines), "")
    return bool(first_line) and is_arff(file, first_line)


def read_header(file: File) -> ArffHeader:
    """Read the declarations at the top of a file."""
    attributes: list[Attribute] = []
    with closing(_lines(file)) as lines:
        for number, line, end in lines:
            keyword = line.lower()
            if keyword.startswith("@data") and attributes:
                return ArffHeader(tuple(attributes), end, number)
            if keyword.startswith("@attribute"):
                attributes.append(_attribute(f"{file.path}, line {number}", line, lines))
    raise InputError(f"{file.path}: has no @attribute lines with @data after them; check that it is whole")


def _lines(file: File) -> Generator[tuple[int, str, int], None, None]:
    """Yield the number, the trimmed text and the end of each line that is neither empty nor a comment."""
    position = 0
    # Latin-1 gives one character for each byte, and the wrapper knows every kind of line end.
    with file.open() as (content, _), io.TextIOWrapper(content, "latin-1", newline="") as text:
        for number, characters in enumerate(text, 1):
            try:
                written = characters.encode("latin-1").decode()
            except UnicodeDecodeError:
                raise file.not_text(position) from None
            position += file.length_of(written)
            line = written.removeprefix(BOM).strip()
            if line and not line.startswith("%"):
                yield number, line, position


def _attribute(where: str, line: str, next_lines: Iterator[tuple[int, str, int]]) -> Attribute:
    """Return the attribute that a line declares. A long list of nominal values may go on in the `next_lines`."""
    declaration = _ATTRIBUTE.match(line)
    if declaration is None:
        raise InputError(f"{where}: an attribute needs a name and a type; mend the line")
    name = _unquoted(declaration["name"])
    declared_type = declaration["type"]
    keyword = declared_type.lower()

    if keyword.startswith(_NUMERIC_TYPES):
        return Attribute(name, "numeric")
    if keyword.startswith("{"):
        return Attribute(name, "nominal", _nominal_values(where, declared_type, next_lines))
    if keyword.startswith("string"):
        return Attribute(name, "string")
    date = _DATE.match(declared_type)
    if date:
        pattern = _unquoted(date["format"].strip()) or _ISO_PATTERN
        return Attribute(name, "date", date_format=strptime_format(pattern))
    if keyword.startswith("relational"):
        raise InputError(f"{where}: relational attributes are not read; flatten them")
    raise InputError(
        f"{where}: {declared_type!r} is no type of ARFF; give numeric, string, date or values in braces, "
        "and quote a name that has blanks"
    )


def _nominal_values(where: str, text: str, next_lines: Iterator[tuple[int, str, int]]) -> tuple[str, ...]:
    """Return the values in braces. Commas separate them, or blanks if there is no comma."""
    while not (nominal := _NOMINAL.match(text)):
        text = _COMMENT.sub(r"\g<quoted>", text)
        _, line, _ = next(next_lines, (0, "@", 0))
        if line.startswith("@"):
            raise InputError(f"{where}: the braces of the values are never closed; mend the line")
        text += " " + line
    listed = nominal["values"].strip()
    has_commas = "," in re.sub(_QUOTED, "", listed)
    pattern = _BETWEEN_COMMAS if has_commas else _BETWEEN_BLANKS
    return tuple(_unquoted(value.strip()) for value in pattern.findall(listed) if value.strip())


def _unquoted(word: str) -> str:
    if not re.fullmatch(_QUOTED, word):
        return word
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])
