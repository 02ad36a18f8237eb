"""A result's display, and the page that holds it. The page has no script, and asks for no other file."""

from collections.abc import Sequence
from dataclasses import dataclass

from bspmine.algorithms.display.colours import BLUE, FAINT_TEXT
from bspmine.algorithms.display.labels import escaped, label
from bspmine.algorithms.display.parts import Part, Verbatim

_HEADLINE_LETTERS = 600

# Every rule is under one class, so that the style leaves the rest of a notebook alone.
_RULES = {
    "": "font:14px/1.45 system-ui,sans-serif;color:#1c2026;background:#fff;max-width:1120px;padding:12px 20px",
    "h1": "font-size:20px;font-weight:600;margin:8px 0;overflow-wrap:anywhere",
    "h2": "font-size:15px;font-weight:600;margin:0 0 8px",
    "h1::first-letter": "text-transform:uppercase",
    "h2::first-letter": "text-transform:uppercase",
    "p": f"color:{FAINT_TEXT};font-size:13px;margin:4px 0;overflow-wrap:anywhere",
    ".parts": "columns:2 480px;column-gap:40px;margin-top:20px",
    "section": "break-inside:avoid;padding-bottom:26px",
    "section.wide": "column-span:all",
    "section>div": "overflow-x:auto",
    "svg": "max-width:100%;height:auto",
    "pre": "font-size:12.5px;margin:0;white-space:pre-wrap;overflow-wrap:anywhere;background:none;color:inherit",
    "table": "border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums;margin:0;color:inherit",
    "tr": "background:#fff",
    "tr.marked": "background:#e3eff8;font-weight:600",
    "th": f"color:{FAINT_TEXT};font-weight:600;text-align:right;padding:3px 10px;border-bottom:1px solid #c5cad1",
    "td": "text-align:right;padding:3px 10px;border-bottom:1px solid #eef0f2;white-space:nowrap",
    ".text": "text-align:left;white-space:normal;overflow-wrap:break-word",
    ".heatmap td": "border:1px solid #fff;padding:3px 7px",
    ".heatmap th": "padding:3px 7px;vertical-align:bottom",
    ".heatmap .text": "white-space:nowrap",
    ".crowded th:not(.text)": "writing-mode:vertical-rl;white-space:nowrap;vertical-align:middle",
    ".bars": "width:100%",
    ".bars td": "border:0",
    ".bars td:not(.text,.bar)": "width:1%",
    ".bar": "width:55%",
    ".bar div": f"background:{BLUE};height:13px;border-radius:2px",
}
_STYLE = "<style>" + "\n".join(f".bspmine-result {name}{{{rule}}}" for name, rule in _RULES.items()) + "</style>"


@dataclass(frozen=True)
class Display:
    """What a result shows of itself: one line that says what it is, and then its parts in order.

    Examples
    --------
    >>> from bspmine.algorithms.display.parts import Bars
    >>> print(Display("2 teas", [Bars("cups", {"green": 1, "black": 4})]))
    2 teas
    cups:
      black  4  ####################
      green  1  #####
    """

    headline: str
    parts: Sequence[Part] = ()

    @classmethod
    def of_text(cls, text: str) -> "Display":
        """Return the display of a result that has only its text."""
        headline, *lines = text.split("\n")
        return cls(headline, [Verbatim("details", lines, is_wide=True)] if lines else [])

    def with_parts(self, *parts: Part) -> "Display":
        """Return the display with more parts at its end."""
        return Display(self.headline, [*self.parts, *parts])

    def __str__(self) -> str:
        lines = [line for part in self.parts if part.in_terminal for line in part.lines()]
        return "\n".join([label(self.headline, _HEADLINE_LETTERS), *lines])

    def to_html(self, remarks: Sequence[str] = ()) -> str:
        """Return an element for a notebook or a page. The `remarks` are lines under the headline."""
        elements = [f'<div class="bspmine-result">{_STYLE}', f"<h1>{escaped(self.headline, _HEADLINE_LETTERS)}</h1>"]
        elements += [f"<p>{escaped(remark, _HEADLINE_LETTERS)}</p>" for remark in remarks]
        sections = [_section(part) for part in self.parts if part.on_page]
        return "\n".join([*elements, '<div class="parts">', *sections, "</div></div>"])

    def to_page(self, title: str, remarks: Sequence[str] = ()) -> str:
        """Return a whole document."""
        head = [
            '<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width,initial-scale=1">',
            f"<title>{escaped(title)}</title>",
            "<style>body{margin:12px auto;max-width:1160px}</style>",
        ]
        body = self.to_html(remarks)
        return "\n".join(
            ["<!DOCTYPE html>", '<html lang="en"><head>', *head, "</head><body>", body, "</body></html>\n"]
        )

    def _repr_html_(self) -> str:
        return self.to_html()


def _section(part: Part) -> str:
    opening = '<section class="wide">' if part.is_wide else "<section>"
    note = f"<p>{escaped(part.note)}</p>" if part.note else ""
    return f"{opening}<h2>{escaped(part.title)}</h2>\n<div>{part.html()}</div>{note}</section>"
