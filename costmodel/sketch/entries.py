"""Read a TOML file as a tree of entries that know their lines, so that every error can name one."""

import difflib
import json
import re
import tomllib
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from costmodel.files import FormatError, PathLike

MOST_BYTES = 2**18
_NOT_TOML = "not TOML in UTF-8; save it as that"

_PASTED_CHARACTER = re.compile(r"[\u00a0\u200b\u202f\u2018\u2019\u201c-\u201e]")
"""The spaces and quotes that come with text from a web page or a word processor."""

_STRING = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_MULTILINE_STRING = r'''"""(?s:(?:[^\\]|\\.)*?)"""''' + r"""|'''(?s:.*?)'''"""
_COMMENT = r"\#.*"
_KEY = rf"(?P<key>{_STRING}|\b[\w-]+)(?=[ \t]*=)"
_TOKEN = re.compile("|".join([_MULTILINE_STRING, _COMMENT, _KEY, _STRING]))
"""Strings and comments are matched too, so that an equals sign inside one is not taken to follow a key."""
_BEFORE_LINE = "\0"
"""This separates a key's name from the number of its line."""


@dataclass(frozen=True)
class TomlEntry:
    """A key and its value. The value of a table is a dict of entries, and that of an array is a list of them."""

    path: str
    name: str
    line: int
    value: Any

    def error(self, message: str) -> FormatError:
        """Return an error that names this entry's file and line."""
        return FormatError(f"{self.path}, line {self.line}: {message}")

    def table(self, known: Collection[str] | None = None, needed: Collection[str] = ()) -> dict[str, "TomlEntry"]:
        """Return the value, which must be a table that has all `needed` keys, and only `known` ones if given."""
        if not isinstance(self.value, dict):
            raise self.error(f"{self.name} must be a table of names and values")
        for name, entry in self.value.items():
            if known is not None and name not in known:
                raise entry.error(f"{name!r} has no meaning in {self.name}; {choices(name, known)}")
        for name in needed:
            if name not in self.value:
                raise self.error(f"{self.name} has no {name}; add it")
        return self.value

    def array(self) -> list["TomlEntry"]:
        """Return the value, which must be an array that is not empty."""
        if not isinstance(self.value, list) or not self.value:
            raise self.error(f"{self.name} must be a list in square brackets, with something in it")
        return self.value

    def text(self, known: Collection[str] | None = None) -> str:
        """Return the value, which must be a string, and one of the `known` ones if those are given."""
        if not isinstance(self.value, str):
            raise self.error(f"{self.name} must be text in quotes")
        if known is not None and self.value not in known:
            raise self.error(f"there is no {self.name} {self.value!r}; {choices(self.value, known)}")
        return self.value

    def flag(self) -> bool:
        """Return the value, which must be true or false."""
        if not isinstance(self.value, bool):
            raise self.error(f"{self.name} must be true or false, without quotes")
        return self.value

    def plain(self) -> Any:
        """Return the value as dicts, lists, text and numbers."""
        if isinstance(self.value, dict):
            return {name: entry.plain() for name, entry in self.value.items()}
        if isinstance(self.value, list):
            return [entry.plain() for entry in self.value]
        return self.value


def choices(given: str, known: Collection[str]) -> str:
    """Return the remedy for an unknown name: the known one that is most like it, or else all of them.

    >>> choices("flop", ["flops", "bytes"]), choices("x", ["flops", "bytes"])
    ("did you mean 'flops'?", 'choose from flops, bytes')
    """
    in_other_case = [name for name in known if name.casefold() == given.casefold()]
    similar = in_other_case or difflib.get_close_matches(given, list(known), n=1)
    if similar:
        return f"did you mean {similar[0]!r}?"
    return f"choose from {', '.join(known)}"


def read_entries(path: PathLike) -> TomlEntry:
    """Return the entry of a file's top-level table."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise FormatError(f"{path}: {_NOT_TOML}") from None
    if len(text) > MOST_BYTES:
        raise FormatError(f"{path}: a sketch may have {MOST_BYTES // 1024} KiB; check the path")
    return parse_entries(text, path)


def parse_entries(text: str, path: PathLike) -> TomlEntry:
    """Return the entry of a text's top-level table. Errors name the `path`.

    tomllib does not report lines. So the text is parsed twice: as it is, to check it, and then with the number of each
    key's line added to the key's name.
    """
    try:
        tomllib.loads(text)
        numbered = tomllib.loads(_TOKEN.sub(_with_line_number, text))
        return _entry(str(path), "the file", 1, numbered)
    except RecursionError:
        raise FormatError(f"{path}: {_NOT_TOML}") from None
    except tomllib.TOMLDecodeError as error:
        raise _syntax_error(path, text, error) from None


def _syntax_error(path: PathLike, text: str, error: tomllib.TOMLDecodeError) -> FormatError:
    """Reword tomllib's message, which ends in "(at line N, column M)" or in "(at end of document)"."""
    cause, _, place = str(error).partition(" (at ")
    found = re.match(r"line (\d+)", place)
    line = int(found[1]) if found else text.rstrip().count("\n") + 1
    pasted = _PASTED_CHARACTER.search(text.split("\n")[line - 1])
    remedy = "a formula needs quotes around it"
    if pasted:
        remedy = f"retype its {unicodedata.name(pasted[0]).lower()} in ASCII"
    return FormatError(f"{path}, line {line}: not TOML ({cause}); {remedy}")


def _with_line_number(token: re.Match[str]) -> str:
    """Return a key as a quoted key that ends in its line's number. Any other token stays as it is."""
    if not token["key"]:
        return token[0]
    (name,) = tomllib.loads(f"{token['key']} = 0")  # This undoes any quoting.
    line = token.string.count("\n", 0, token.start()) + 1
    return json.dumps(f"{name}{_BEFORE_LINE}{line}", ensure_ascii=False)


def _entry(path: str, name: str, line: int | None, value: Any) -> TomlEntry:
    """Build the entry of a value. If it has no line, like a table under a header, it takes that of its first key."""
    children = []
    if isinstance(value, dict):
        for key, child in value.items():
            child_name, _, child_line = key.partition(_BEFORE_LINE)
            children.append(_entry(path, child_name, int(child_line) if child_line else None, child))
        value = {child.name: child for child in children}
    elif isinstance(value, list):
        for child in value:
            has_keys = isinstance(child, dict) and bool(child)
            children.append(_entry(path, name, None if has_keys else line, child))
        value = children
    if line is None:
        line = min((child.line for child in children), default=1)
    return TomlEntry(path, name, line, value)
