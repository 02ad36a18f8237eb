"""The blocks that a report is made of. They hold plain text, which each output format escapes in its own way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from costmodel.expressions import Expr
from costmodel.report.charts import Chart


@dataclass
class Paragraph:
    """Some text, which a `formula` may follow. A "lead" is the report's main statement, and a "note" is small print."""

    text: str
    style: Literal["plain", "lead", "warning", "note", "command"] = "plain"
    formula: Expr = None


@dataclass
class ReportTable:
    """A table whose first `n_text_columns` are aligned as text, and the others as numbers.

    Its `name` goes into its label in LaTeX. If it is too wide for a page there, each of its parts repeats the text
    columns and the `n_key_numbers` columns after them, which say what a row is about.
    """

    name: str
    caption: str
    header: Sequence[str]
    rows: list[list[str]]
    n_text_columns: int = 1
    highlighted_row: int | None = None
    n_key_numbers: int = 0


class ListedStep(NamedTuple):
    """The formulas of a superstep, or of all the supersteps that have one label.

    Attributes
    ----------
    loops
        A description of the loops that it is in.
    work
        The amount of each unit, by kernel.
    collective, h
        The exchange and its bytes, if there is one.
    supersteps, imbalance
        For a label that was inferred: its number of exchanges, and the factor on the busiest rank's work. Each is None
        where there is nothing to say.
    """

    label: str
    loops: str
    work: list[tuple[str, dict[str, Expr]]]
    collective: str | None
    h: Expr
    supersteps: Expr = None
    imbalance: Expr = None

    def phrases(self) -> Iterator[tuple[str, Expr]]:
        """Yield each formula after the words that name it, for the formats that list them in running text."""
        for kernel, units in self.work:
            for unit, amount in units.items():
                yield unit if unit == kernel else f"{kernel} {unit}", amount
        if self.imbalance is not None:
            yield "imbalance", self.imbalance
        if self.supersteps is not None:
            yield "supersteps", self.supersteps
        if self.collective:
            yield f"{self.collective}, h =", self.h


@dataclass
class SuperstepListing:
    """A strategy's supersteps with their formulas."""

    steps: list[ListedStep]


@dataclass
class ReportSection:
    """A title over further blocks. A whole report is a section too. On a page, a folded one opens with a click.

    A report's `caveat` says what its figures rest on. It stays with each table that is taken out of the report.
    """

    title: str
    blocks: list["ReportBlock"] = field(default_factory=list)
    is_folded: bool = False
    caveat: str = ""

    def charts(self) -> Iterator[Chart]:
        """Yield the charts in this section and in all that it holds."""
        for block in self.blocks:
            if isinstance(block, ReportSection):
                yield from block.charts()
            elif isinstance(block, Chart):
                yield block


ReportBlock = Paragraph | ReportTable | SuperstepListing | Chart | ReportSection
