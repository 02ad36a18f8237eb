"""Render a report as Markdown. A user's text is escaped."""

import re
from collections.abc import Iterator, Mapping

from costmodel.report.blocks import ListedStep, Paragraph, ReportBlock, ReportSection, ReportTable, SuperstepListing
from costmodel.report.charts import Chart
from costmodel.typesetting import latex

_SPECIAL_IN_MARKDOWN = re.compile(r"([\\`*_\[\]<>|$#&~!])")


def markdown(report: ReportSection, chart_paths: Mapping[int, str]) -> str:
    """Return the whole report. `chart_paths` has the path of each chart's file, by the chart's `id`."""
    return "\n\n".join(_markdown_paragraphs(report, chart_paths, depth=1)) + "\n"


def _markdown_paragraphs(block: ReportBlock, chart_paths: Mapping[int, str], depth: int) -> Iterator[str]:
    match block:
        case ReportSection():
            yield f"{'#' * depth} {_escape_markdown(block.title)}"
            for inner in block.blocks:
                yield from _markdown_paragraphs(inner, chart_paths, depth + 1)
        case Paragraph(style="command"):
            yield "\n".join(f"    {line}" for line in block.text.splitlines())
        case Paragraph():
            text = _escape_markdown(block.text)
            yield f"**{text}**" if block.style == "lead" else text
            if block.formula is not None:
                yield f"$${latex(block.formula)}$$"
        case Chart():
            yield f"![{_escape_markdown(block.caption)}]({chart_paths[id(block)]})"
        case ReportTable():
            yield _escape_markdown(block.caption)
            yield _markdown_table(block)
        case SuperstepListing():
            yield "\n".join(map(_markdown_superstep, block.steps))


def _markdown_table(table: ReportTable) -> str:
    alignments = ["---" if column < table.n_text_columns else "--:" for column in range(len(table.header))]
    rows = [map(_escape_markdown, table.header), alignments, *(map(_escape_markdown, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def _markdown_superstep(step: ListedStep) -> str:
    """Return a list item with a superstep's label and loops, the units of its work, and its exchange."""
    name = _escape_markdown(", ".join(text for text in (step.label, step.loops) if text))
    formulas = [f"{_escape_markdown(words)} ${latex(formula)}$" for words, formula in step.phrases()]
    return "- " + "; ".join([name, *formulas])


def _escape_markdown(text: str) -> str:
    """Put the text on one line, with a backslash before each character that has a meaning in Markdown."""
    return _SPECIAL_IN_MARKDOWN.sub(r"\\\1", " ".join(text.split()))
