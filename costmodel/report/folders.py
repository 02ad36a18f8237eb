"""Write a report's files: report.html, report.md, tables.tex and the figures."""

from collections import Counter
from pathlib import Path

from costmodel.comparison import Comparison
from costmodel.files import replacing, write_text
from costmodel.records import Prediction
from costmodel.report import contents, markup, pages
from costmodel.report.charts import Chart


def write_prediction(prediction: Prediction, folder: Path, figures: str = "svg") -> None:
    prediction.save(folder / "prediction.json")
    _write(contents.prediction_report(prediction), folder, figures)


def write_comparison(comparison: Comparison, folder: Path, figures: str = "svg") -> None:
    _write(contents.comparison_report(comparison), folder, figures)


def _write(report: contents.Section, folder: Path, figures: str) -> None:
    """The Markdown shows SVG, so that is written whatever the `figures`."""
    (folder / "figures").mkdir(exist_ok=True)
    seen: Counter[str] = Counter()
    files = {}
    for chart in report.each(Chart):
        seen[chart.name] += 1
        stem = f"figures/{chart.name}" + f"-{seen[chart.name]}" * (seen[chart.name] > 1)
        files[id(chart)] = f"{stem}.svg"
        for kind in {"svg", figures}:
            with replacing(folder / f"{stem}.{kind}") as draft:
                draft.write_bytes(chart.file(kind))
    write_text(folder / "report.md", markup.markdown(report, files))
    write_text(folder / "tables.tex", markup.latex_tables(report))
    write_text(folder / "report.html", pages.page(report))
