"""Set a report as Markdown, and its tables and formulas as LaTeX. A user's text stays text in both."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from costmodel.report.charts import Chart
from costmodel.report.contents import Section, Steps, Text
from costmodel.report.tables import Table
from costmodel.typesetting import latex

_TEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{
        sign: f"${math}$" for sign, math in {"ℓ": r"\ell", "·": r"\cdot", "µ": r"\mu", "−": "-", "×": r"\times"}.items()
    },
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"{{{sign}}}" for sign in "[*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "≥": r"$\geq$",
    "…": r"\dots{}",
    "\n": " ",
}


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$#&~!])", r"\\\1", " ".join(text.split()))


def markdown(report: Section, files: Mapping[int, str]) -> str:
    """`files` has the path of each chart, by its id."""
    return "\n\n".join(_markdown(report, files, 1)) + "\n"


def _markdown(block: Any, files: Mapping[int, str], depth: int) -> Iterator[str]:
    match block:
        case Section(title, blocks):
            yield f"{'#' * depth} {_plain(title)}"
            for each in blocks:
                yield from _markdown(each, files, depth + 1)
        case Text(words, "command"):
            yield "\n".join(f"    {line}" for line in words.splitlines())
        case Text(words, kind, formula):
            yield f"**{_plain(words)}**" if kind == "lead" else _plain(words)
            if formula is not None:
                yield f"$${latex(formula)}$$"
        case Chart(caption=caption):
            yield f"![{_plain(caption)}]({files[id(block)]})"
        case Table(caption, header, rows, words):
            rule = ["---" if i < words else "--:" for i in range(len(header))]
            lines = [map(_plain, header), rule, *(map(_plain, row) for row in rows)]
            yield _plain(caption)
            yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Steps(steps):
            yield "\n".join(
                f"- {_plain(', '.join(filter(None, [step.label, within])))}"
                + "".join(
                    f"; {_plain(f'{w.kernel} {unit}')} ${latex(n)}$" for w in step.work for unit, n in w.units.items()
                )
                + (f"; {_plain(step.exchange.collective)}, $h = {latex(step.h_bytes)}$" if step.exchange else "")
                for within, step in steps
            )


def _tex(text: str) -> str:
    return "".join(_TEX.get(sign, sign) for sign in text)


def latex_tables(report: Section) -> str:
    """To paste or `\\input`. It needs the package booktabs."""
    return "\n".join([r"% Needs \usepackage{booktabs}", *_latex(report)]) + "\n"


def _latex(section: Section) -> Iterator[str]:
    for block in section.blocks:
        match block:
            case Section():
                yield from _latex(block)
            case Text(words, _, formula) if formula is not None:
                yield f"\n{_tex(section.title)}: {_tex(words)} ${latex(formula)}$"
            case Table(caption, header, rows, words):
                columns = "l" * words + "r" * (len(header) - words)
                top, *body = (" & ".join(map(_tex, row)) + r" \\" for row in (header, *rows))
                yield f"\n\\begin{{table}}[htbp]\n\\centering\\small\n\\caption{{{_tex(caption)}}}"
                yield from (rf"\begin{{tabular}}{{{columns}}}", r"\toprule", top, r"\midrule", *body, r"\bottomrule")
                yield "\\end{tabular}\n\\end{table}"
