"""Set a report as HTML. Everything that comes from a user's data or paths is escaped."""

import html

import jinja2
from markupsafe import Markup

from costmodel.comparison import Comparison
from costmodel.records import Prediction
from costmodel.report.contents import Section, comparison_report, prediction_report
from costmodel.typesetting import mathml


def page(report: Section) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("costmodel.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(math=lambda formula: Markup(mathml(formula)), kind=lambda block: type(block).__name__)
    return environment.get_template("report.html").render(report=report)


def framed(subject: Prediction | Comparison) -> str:
    """A page for a notebook's cell, kept apart from the notebook's own styles."""
    report = prediction_report(subject) if isinstance(subject, Prediction) else comparison_report(subject)
    return f'<iframe sandbox srcdoc="{html.escape(page(report))}" style="width:100%;height:720px;border:0"></iframe>'
