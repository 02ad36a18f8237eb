"""A TOML file whose every entry knows its line, so that a message can name it."""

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
_TEXT = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_PASTED = re.compile(r"[\u00a0\u200b\u202f\u2018\u2019\u201c-\u201e]")
"""Spaces and quotes that come with text from a web page or a word processor."""
_TOKENS = re.compile(
    rf"""\"\"\"(?s:(?:[^\\]|\\.)*?)\"\"\"|'''(?s:.*?)'''|\#.*|(?P<key>{_TEXT}|\b[\w-]+)(?=[ \t]*=)|{_TEXT}"""
)


@dataclass(frozen=True)
class Entry:
    """The `value` of a table is a dict of entries, and that of an array a list of them."""

    path: str
    name: str
    line: int
    value: Any

    def error(self, message: str) -> FormatError:
        return FormatError(f"{self.path}, line {self.line}: {message}")

    def table(self, known: Collection[str] | None = None, needed: Collection[str] = ()) -> dict[str, "Entry"]:
        if not isinstance(self.value, dict):
            raise self.error(f"{self.name} must be a table of names and values")
        for name, entry in self.value.items():
            if known is not None and name not in known:
                raise entry.error(f"{name!r} has no meaning in {self.name}; {choices(name, known)}")
        for name in needed:
            if name not in self.value:
                raise self.error(f"{self.name} has no {name}; add it")
        return self.value

    def array(self) -> list["Entry"]:
        if not isinstance(self.value, list) or not self.value:
            raise self.error(f"{self.name} must be a list in square brackets, with something in it")
        return self.value

    def text(self, known: Collection[str] | None = None) -> str:
        if not isinstance(self.value, str):
            raise self.error(f"{self.name} must be text in quotes")
        if known is not None and self.value not in known:
            raise self.error(f"there is no {self.name} {self.value!r}; {choices(self.value, known)}")
        return self.value


def choices(given: str, known: Collection[str]) -> str:
    alike = [name for name in known if name.casefold() == given.casefold()]
    if near := alike or difflib.get_close_matches(given, list(known), 1):
        return f"did you mean {near[0]!r}?"
    return f"choose from {', '.join(known)}"


def read_entries(path: PathLike) -> Entry:
    """tomllib keeps no lines, so the file is parsed a second time with each key's line written into its name."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MOST_BYTES + 1)
        if len(text) > MOST_BYTES:
            raise FormatError(f"{path}: a sketch may have {MOST_BYTES >> 10} KiB; check the path")
        tomllib.loads(text)
        return _entry(str(path), "the file", 1, tomllib.loads(_TOKENS.sub(_numbered, text)))
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}; check the path") from None
    except (UnicodeDecodeError, RecursionError):
        raise FormatError(f"{path}: not TOML in UTF-8; save it as that") from None
    except tomllib.TOMLDecodeError as error:
        cause, _, place = str(error).partition(" (at ")
        line = found[1] if (found := re.match(r"line (\d+)", place)) else text.rstrip().count("\n") + 1
        pasted = _PASTED.search(text.split("\n")[int(line) - 1])
        remedy = (
            f"retype its {unicodedata.name(pasted[0]).lower()} in ASCII"
            if pasted
            else "a formula needs quotes around it"
        )
        raise FormatError(f"{path}, line {line}: not TOML ({cause}); {remedy}") from None


def _numbered(token: re.Match[str]) -> str:
    if not token["key"]:
        return token[0]
    (name,) = tomllib.loads(f"{token['key']} = 0")
    return json.dumps(f"{name}\0{token.string.count(chr(10), 0, token.start()) + 1}", ensure_ascii=False)


def _entry(path: str, name: str, line: int | None, value: Any) -> Entry:
    """What has no line of its own, as a table under a header, takes that of its first entry."""
    inside: list[Entry] = []
    if isinstance(value, dict):
        keys = [key.partition("\0") for key in value]
        inside = [_entry(path, k, int(n) if n else None, v) for (k, _, n), v in zip(keys, value.values(), strict=True)]
        value = {entry.name: entry for entry in inside}
    elif isinstance(value, list):
        inside = value = [_entry(path, name, None if isinstance(v, dict) and v else line, v) for v in value]
    return Entry(path, name, line or min((entry.line for entry in inside), default=1), value)
