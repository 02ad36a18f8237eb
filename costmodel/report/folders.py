"""Write a report's files: report.html, report.md, tables.tex and the figures."""

from collections import Counter
from pathlib import Path

from costmodel.comparison import Comparison
from costmodel.files import replacing
from costmodel.records import Prediction
from costmodel.report import contents, markup, pages
from costmodel.report.charts import Chart
from costmodel.report.ownership import PREDICTION, check_report_folder, record_contents


def write_prediction(prediction: Prediction, folder: Path, figures: str = "svg") -> None:
    files = _files(contents.prediction_report(prediction), figures)
    check_report_folder(folder, [PREDICTION, *files])
    prediction.save(folder / PREDICTION)
    _write(files, folder)


def write_comparison(comparison: Comparison, folder: Path, figures: str = "svg") -> None:
    files = _files(contents.comparison_report(comparison), figures)
    check_report_folder(folder, files)
    _write(files, folder)


def _files(report: contents.Section, figures: str) -> dict[str, bytes]:
    """Return the content of each file by its name. The Markdown shows SVG, so that is there whatever the `figures`."""
    files = {}
    seen: Counter[str] = Counter()
    chart_paths = {}
    for chart in report.each(Chart):
        seen[chart.name] += 1
        stem = f"figures/{chart.name}"
        if seen[chart.name] > 1:
            stem += f"-{seen[chart.name]}"
        chart_paths[id(chart)] = f"{stem}.svg"
        for kind in {"svg", figures}:
            files[f"{stem}.{kind}"] = chart.file(kind)
    texts = {
        "report.md": markup.markdown(report, chart_paths),
        "tables.tex": markup.latex_tables(report),
        "report.html": pages.page(report),
    }
    return files | {name: text.encode(errors="backslashreplace") for name, text in texts.items()}


def _write(files: dict[str, bytes], folder: Path) -> None:
    (folder / "figures").mkdir(exist_ok=True)
    record_contents(folder, files)
    for name, content in files.items():
        with replacing(folder / name) as draft:
            draft.write_bytes(content)
