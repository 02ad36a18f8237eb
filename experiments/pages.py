"""A page of results in Markdown, which is printed as it grows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from costmodel.report.charts import Chart


@dataclass
class Page:
    """It and its figures go to the folder `out`."""

    out: Path
    lines: list[str] = field(default_factory=list, kw_only=True)

    def __post_init__(self) -> None:
        self.out.mkdir(parents=True, exist_ok=True)

    def say(self, text: str) -> None:
        """A paragraph or heading of the page."""
        print(text, end="\n\n", flush=True)
        self.lines.append(text)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        rule = ["---", *["--:"] * (len(header) - 1)]
        self.say("\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, rule, *rows)))

    def figure(self, name: str, caption: str, draw: Callable[[Figure], object], height: float = 3) -> None:
        def laid_out(figure: Figure) -> None:
            figure.set_layout_engine("constrained")
            draw(figure)

        (self.out / f"{name}.svg").write_bytes(Chart(name, caption, height, laid_out).file())
        self.say(f"![{caption}]({name}.svg)")

    def claim(self, text: str, held: bool | None, evidence: str) -> None:
        """`held` is worked out from what was just measured. It is None if this machine cannot tell."""
        verdict = "Not testable here" if held is None else "Held" if held else "Did not hold"
        self.say(f"- **{verdict}:** {text} {evidence}")

    def save(self, name: str) -> None:
        (self.out / f"{name}.md").write_text("\n\n".join(self.lines) + "\n")
