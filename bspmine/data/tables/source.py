"""What the user asked of reading a table, and what was decided once its files had been looked at."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from bspmine.data.files import File
from bspmine.data.head import SEPARATORS, parse_separator
from bspmine.data.names import Column as Named
from bspmine.data.names import find, some_of
from bspmine.data.scope import Scope
from bspmine.data.tables.table import Column
from bspmine.errors import InputError

Kind = Literal["text", "arff", "parquet", "numpy"]


@dataclass(frozen=True)
class Schema:
    """The columns that a model was trained on, with any target last, and the `names` of all in that source."""

    columns: list[Column]
    names: list[str]
    has_target: bool = True
    decimals: tuple[tuple[int, str], ...] = field(default=(), compare=False)
    """As `Table.decimals`."""

    @property
    def attributes(self) -> list[Column]:
        return self.columns[: len(self.columns) - self.has_target]


@dataclass(frozen=True)
class Reading:
    """None leaves a choice to the file. A table that is read `like` a schema gets just that schema's columns."""

    target: Named | None = None
    ignore: Sequence[Named] = ()
    categorical: Sequence[Named] = ()
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    keep: Sequence[Named] = ()
    like: Schema | None = None

    @classmethod
    def parse(cls, **given: Any) -> "Reading":
        reading = cls(**given)
        if reading.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is `.` or `,`, not {reading.decimal!r}")
        lists = {name: _listed(getattr(reading, name)) for name in ("ignore", "categorical", "keep")}
        return replace(reading, separator=parse_separator(reading.separator), **lists)  # type: ignore[arg-type]


def _listed(given: Any) -> tuple[Named, ...]:
    return () if given is None else (given,) if isinstance(given, str | int) else tuple(given)


@dataclass(frozen=True)
class Part:
    """One file. Its rows begin at byte `body` of its content, after `skipped` lines. `text` are the columns that
    it says are categories, and `decimals` has the sign of those whose numbers are not plain."""

    file: File
    kind: Kind
    names: tuple[str, ...]
    has_header: bool = True
    separator: str = ""
    body: int = 0
    skipped: int = 0
    decimals: dict[int, str] = field(default_factory=dict)
    text: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Plan:
    """Which columns to read, with the target last. `text` and `numeric` are positions whose type is settled."""

    wanted: list[int]
    has_target: bool
    text: frozenset[int] = frozenset()
    numeric: frozenset[int] = frozenset()
    insisted: frozenset[int] = frozenset()
    kept: list[int] = field(default_factory=list)
    like: Schema | None = None

    @classmethod
    def of(
        cls,
        where: str,
        names: Sequence[str],
        has_header: bool,
        text: frozenset[int],
        reading: Reading,
        padding: int = 0,
    ) -> "Plan":
        """The last `padding` columns are empty, and are left out."""

        def chosen(option: str, columns: Sequence[Named]) -> list[int]:
            return [_one(where, option, column, names) for column in columns]

        kept = chosen("keep", reading.keep)
        if reading.like:
            wanted = _matched(where, names, has_header, reading.like)
            forced = frozenset(
                i for i, c in zip(wanted, reading.like.columns, strict=False) if c.categories is not None
            )
            has_target = reading.like.has_target and len(wanted) == len(reading.like.columns)
            return cls(wanted, has_target, forced, frozenset(wanted) - forced, forced, kept, reading.like)
        target = chosen("target", [] if reading.target is None else [reading.target])
        width = len(names) - padding
        if str(reading.target).strip().lower() == "last" and target[0] >= width:
            target = [width - 1]
        ignored, insisted = set(chosen("ignore", reading.ignore)), frozenset(chosen("categorical", reading.categorical))
        if ignored & {*target}:
            raise InputError(f"{where}: column {names[target[0]]!r} is the target; take it out of --ignore")
        ignored |= {0} if names[0].lower() in ("", "unnamed: 0") else set()  # the index that pandas or R wrote
        wanted = [i for i in range(len(names)) if i not in ignored and i not in target and (i < width or i in insisted)]
        if not wanted:
            raise InputError(f"{where}: has no column to learn from; check --separator and --ignore")
        return cls(wanted + target, bool(target), text | insisted, insisted=insisted | {*target}, kept=kept)


def _one(where: str, option: str, column: Named, names: Sequence[str]) -> int:
    if len(found := find(column, names)) == 1:
        return found[0]
    problem = f"has {len(found)} columns {column!r}" if found else f"has no column {column!r}"
    raise InputError(f"{where}: {problem}; give --{option} as a number from 1, `last` or one of {some_of(names)}")


def _matched(where: str, names: Sequence[str], has_header: bool, like: Schema) -> list[int]:
    """By name if both tables have names, and else by position. The target may be absent."""
    attributes, target, lacks_one = (
        like.attributes,
        like.columns[-1],
        like.has_target and len(names) == len(like.names) - 1,
    )
    if has_header and any(c.name != str(c.position + 1) for c in attributes) and list(names) != like.names:
        plain = [name.strip().casefold() for name in names]
        found = [[i for i in find(c.name, names) if plain[i] == c.name.strip().casefold()] for c in like.columns]
        for column, places in zip(attributes, found, strict=False):
            if len(places) != 1:
                problem = f"has {len(places) or 'no'} column{'s' * bool(places)} {column.name!r}"
                raise InputError(f"{where}: {problem}, which the model needs once; its columns are {some_of(names)}")
        return [places[0] for places in found if len(places) == 1]
    if len(names) == len(like.names):
        return [column.position for column in like.columns]
    if lacks_one and len(like.columns) < len(like.names) and not has_header:
        raise InputError(
            f"{where}: has a column fewer than the training table, which may be the target or one that was left out; "
            f"give it all {len(like.names)}, or a header"
        )
    if lacks_one:
        return [column.position - (column.position > target.position) for column in attributes]
    raise InputError(
        f"{where}: has {len(names)} columns, and the model was trained on {len(like.names)}"
        f"{' with its target' * like.has_target}; give the same ones, and check --separator"
    )


def numbered(width: int) -> list[str]:
    return [str(column + 1) for column in range(width)]


@dataclass(frozen=True)
class Source:
    name: str
    parts: list[Part]
    plan: Plan
    scope: Scope = field(default_factory=Scope, compare=False)

    @property
    def size(self) -> int:
        return sum(part.file.size for part in self.parts)

    def is_plain(self, part: Part) -> bool:
        """Whether it is read without Arrow, as far as its first rows tell."""
        is_plain_text = part.kind == "text" and part.separator in SEPARATORS and not part.decimals
        return not self.plan.kept and (
            is_plain_text or (part.kind == "numpy" and not (part.has_header or self.plan.text))
        )

    @property
    def libraries(self) -> list[str]:
        return [] if all(map(self.is_plain, self.parts)) else ["arrow"]

    def __str__(self) -> str:
        first, plan = self.parts[0], self.plan
        kinds = {"arff": "ARFF", "parquet": "Parquet", "numpy": "NumPy"}
        words = [kinds.get(first.kind) or f"{SEPARATORS.get(first.separator, repr(first.separator))}-separated"]
        words += ["gzipped"] * first.file.gzipped + ["decimal commas"] * ("," in first.decimals.values())
        if first.kind == "text":
            words.append(f"{'a' if first.has_header else 'no'} header, rows from line {first.skipped + 1}")
        words += [f"{len(self.parts):,} files"] * (len(self.parts) > 1)
        left_out = [name for i, name in enumerate(first.names) if i not in plan.wanted]
        as_text = [first.names[i] for i in sorted(plan.text & plan.insisted - first.text)]
        if not plan.like:
            words += [f"column {plan.wanted[-1] + 1} to predict"] * plan.has_target
            words += [f"without {some_of(left_out)}"] * bool(left_out) + [f"{some_of(as_text)} as text"] * bool(as_text)
        return ", ".join(words)
