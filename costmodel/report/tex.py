"""Render a report's tables and formulas as LaTeX that fits the page of an `article`. A user's text is escaped.

Long cells are wrapped. A wide table is cut into *panels* of columns, one under another, and a long one into several
floats. Whatever is still wider than the line, as in a paper of two columns, is scaled down by TeX itself.
"""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Iterator

from costmodel.expressions import Expr
from costmodel.report.blocks import ListedStep, Paragraph, ReportSection, ReportTable, SuperstepListing
from costmodel.typesetting import latex_terms

_LINE_POINTS = 345
"""The width of the text in an `article`."""
_LEAST_SCALE = 0.88
"""A table that would have to be scaled down further than this is cut into panels."""
_CHARACTER_POINTS = 4.0
_COLUMN_GAP_POINTS = 8
_MOST_CELL_CHARACTERS = 30
_FEW_COLUMNS = 4
"""A table with no more columns than this has space for cells of twice the length."""
_LEAST_HEADER_CHARACTERS = 8
_PIECE_CHARACTERS = 4
"""In running text, a line may break after every so many characters of a very long word."""
_MOST_LINES = 40
"""A float with so many lines leaves space on its page for a long caption."""
_MOST_WAITING_FLOATS = 16
"""LaTeX stops with an error once it has too many floats that it could not place yet."""

_PREAMBLE = r"""% Needs \usepackage{booktabs,graphicx}
\providecommand{\bspminefit}[1]{{\sbox0{#1}\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi}}
\providecommand{\bspminelines}[3]{\begin{tabular}[#1]{@{}#2@{}}#3\end{tabular}}"""

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"${character}$" for character in "<>|"},
    # At the start of a row, these would be read as options of the \\ that ends the row before.
    "[": "{[}",
    "*": "{*}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "ℓ": r"$\ell$",
    "·": r"$\cdot$",
    "µ": r"$\mu$",
    "−": "$-$",
    "–": "--",
    "×": r"$\times$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "′": "$'$",
    "₂": "$_2$",
    "…": r"\dots{}",
}
_ACCENTED_LETTER = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c\u0327]|[ßæÆøØœŒłŁ]")

Cell = list[str]
"""The lines of a cell."""


def latex_tables(report: ReportSection) -> str:
    r"""Return the report's warnings, tables and formulas, to paste into a paper or to `\input`.

    Each table's caption ends with the report's caveat, so that it is not lost when one table is copied.
    """
    prefix = f"tab:{_slug(report.title)}"
    uses_of_name: Counter[str] = Counter()
    parts = [_PREAMBLE]
    for section, block in _walk(report):
        if isinstance(block, ReportTable):
            for panels in _floats(block):
                uses_of_name[block.name] += 1
                uses = uses_of_name[block.name]
                label = f"{prefix}:{block.name}" if uses == 1 else f"{prefix}:{block.name}-{uses}"
                parts.append(_float(panels, f"{block.caption} {report.caveat}".strip(), label))
                if uses_of_name.total() % _MOST_WAITING_FLOATS == 0:
                    parts.append(r"\clearpage")
        elif isinstance(block, SuperstepListing):
            parts += [_listed_step(section.title, step) for step in block.steps]
        elif block.formula is not None:
            parts.append(_ragged(_formula_lines(f"{section.title}: {block.text}", block.formula)))
        elif block.style == "warning":
            parts.append(_ragged([_escape_words(block.text)]))
    return "\n\n".join(parts) + "\n"


def _walk(section: ReportSection) -> Iterator[tuple[ReportSection, Paragraph | ReportTable | SuperstepListing]]:
    for block in section.blocks:
        if isinstance(block, ReportSection):
            yield from _walk(block)
        elif isinstance(block, Paragraph | ReportTable | SuperstepListing):
            yield section, block


def _formula_lines(words: str, formula: Expr) -> list[str]:
    """Return some words, and then each term of a formula, so that a line can break between the terms."""
    terms = [rf"\bspminefit{{$\displaystyle {{}}{term}$}}" for term in latex_terms(formula)]
    return [_escape_words(words), *terms]


def _listed_step(title: str, step: ListedStep) -> str:
    name = ", ".join(text for text in (f"{title}: {step.label}", step.loops) if text)
    phrases = ["\n".join(_formula_lines(words, formula)) for words, formula in step.phrases()]
    # A term may fill its line, and leave no space for the semicolon.
    return _ragged(["\\allowbreak;\n".join([_escape_words(name), *phrases])])


def _slug(title: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", title.lower()))[:40].rstrip("-")


def _ragged(lines: list[str]) -> str:
    return "\n".join([r"\begin{flushleft}\lineskip=4pt", *lines, r"\end{flushleft}"])


def _float(panels: list[str], caption: str, label: str) -> str:
    lines = [
        r"\begin{table}[htbp]\sloppy",
        rf"\caption{{{_escape_words(caption)}}}",
        rf"\label{{{label}}}",
        r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        "\n\\par\\medskip\n".join(panels),
        r"\end{table}",
    ]
    return "\n".join(lines)


def _floats(table: ReportTable) -> Iterator[list[str]]:
    """Yield the panels of each float that the table needs."""
    cell_width = _MOST_CELL_CHARACTERS if len(table.header) > _FEW_COLUMNS else 2 * _MOST_CELL_CHARACTERS
    rows = [[_wrapped(text, cell_width) for text in row] for row in table.rows]
    header = []
    widths = []
    for column, title in enumerate(table.header):
        longest = max((len(line) for row in rows for line in row[column]), default=0)
        longest_word = min(cell_width, max(map(len, re.split("[ -]", title))))
        header.append(_wrapped(title, max(longest, longest_word, _LEAST_HEADER_CHARACTERS)))
        widths.append(_CHARACTER_POINTS * max(longest, *map(len, header[column])) + _COLUMN_GAP_POINTS)

    panels = _panel_columns(widths, table.n_text_columns + table.n_key_numbers)
    rules_and_gaps = 2
    most_lines = _MOST_LINES // len(panels) - max(map(len, header)) - rules_and_gaps
    for some_rows in _row_groups(rows, most_lines):
        yield [_tabular(header, some_rows, columns, table.n_text_columns) for columns in panels]


def _wrapped(text: str, width: int) -> Cell:
    return textwrap.wrap(text, width) or [""]


def _panel_columns(widths: list[float], n_keys: int) -> list[list[int]]:
    """Return the columns of each panel. Every panel begins with the first `n_keys`, and has at least one other."""
    keys = list(range(min(n_keys, len(widths))))
    panels = [list(keys)]
    for column in range(len(keys), len(widths)):
        width = sum(widths[index] for index in panels[-1]) + widths[column] - _COLUMN_GAP_POINTS
        if width * _LEAST_SCALE > _LINE_POINTS and panels[-1] != keys:
            panels.append(list(keys))
        panels[-1].append(column)
    return panels


def _row_groups(rows: list[list[Cell]], most_lines: int) -> Iterator[list[list[Cell]]]:
    group: list[list[Cell]] = []
    n_lines = 0
    for row in rows:
        height = max(map(len, row))
        if group and n_lines + height > most_lines:
            yield group
            group = []
            n_lines = 0
        group.append(row)
        n_lines += height
    yield group


def _tabular(header: list[Cell], rows: list[list[Cell]], columns: list[int], n_text_columns: int) -> str:
    alignments = {column: "l" if column < n_text_columns else "r" for column in columns}

    def line(row: list[Cell], anchor: str) -> str:
        return " & ".join(_cell(row[column], anchor, alignments[column]) for column in columns) + r" \\"

    lines = [
        rf"\bspminefit{{\begin{{tabular}}{{@{{}}{''.join(alignments.values())}@{{}}}}",
        r"\toprule",
        line(header, "b"),
        r"\midrule",
        *(line(row, "t") for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    return "\n".join(lines)


def _cell(lines: Cell, anchor: str, alignment: str) -> str:
    text = r"\\".join(map(_escape, lines))
    return text if len(lines) == 1 else rf"\bspminelines{{{anchor}}}{{{alignment}}}{{{text}}}"


def _escape_words(text: str) -> str:
    """Escape running text, and let a line break within a long word, such as a path."""
    words = []
    for word in text.split():
        pieces = _wrapped(word, _PIECE_CHARACTERS) if len(word) > _MOST_CELL_CHARACTERS else [word]
        words.append(r"\allowbreak{}".join(map(_escape, pieces)))
    return " ".join(words)


def _escape(text: str) -> str:
    escaped = "".join(map(_escape_character, text))
    escaped = re.sub(r"(^|[ (])'", r"\1`", escaped)
    return re.sub(r"(^| )--(?=\w)", r"\1-{}-", escaped)  # TeX would set a flag's hyphens as a dash.


def _escape_character(character: str) -> str:
    """Return a character as LaTeX. One that pdfLaTeX has no glyph for is given by its code point."""
    if character in _ESCAPES:
        return _ESCAPES[character]
    if " " <= character <= "~" or _ACCENTED_LETTER.fullmatch(unicodedata.normalize("NFD", character)):
        return character
    return f"(U+{ord(character):04X})"
