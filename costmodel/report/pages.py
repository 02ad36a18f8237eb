"""Fill the templates. Everything that comes from a user's data or paths is escaped."""

import html
from typing import Any

import jinja2

from costmodel import words
from costmodel.comparison import Comparison
from costmodel.expressions import latex, tidy, u
from costmodel.program import from_json
from costmodel.records import Choice, Prediction
from costmodel.report import figures
from costmodel.timing import Times, planned_classes, predicted_times, total


def _render(template: str, prediction: Prediction, shown: list[Choice], **values: Any) -> str:
    """The formulas and counts of the `shown` choices are open, and the others folded away."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("costmodel.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=words.duration,
        size=words.size,
        plural=words.plural,
        typeset=figures.typeset,
        latex=latex,
        counts_in=lambda choice, prediction: prediction.counts_of(choice),
        needs_gpu=lambda calls: calls.subs(u, 0) == 0,
        text=lambda formula: str(tidy(formula)),
        number=lambda value: f"{value:,.0f}" if value >= 10 or value == int(value) else f"{value:.3g}",
        percent=lambda value: f"{value:+.1%}".replace("-", "−"),
    )
    programs = {strategy: from_json(stored) for strategy, stored in prediction.formulas.items()}
    return environment.get_template(template).render(
        prediction=prediction, programs=programs, shown=shown, figures=figures, total=total, nothing=Times(), **values
    )


def prediction_page(prediction: Prediction) -> str:
    best = prediction.recommended
    program = from_json(prediction.formulas[best.strategy])
    classes = planned_classes(prediction.machine, best.ranks, best.gpu_ranks)
    steps = predicted_times(program, prediction.counts_of(best), prediction.rates, classes)
    return _render("prediction.html", prediction, [best], steps=steps)


def comparison_page(comparison: Comparison) -> str:
    def labels(*tables: dict[str, Times]) -> list[str]:
        """All labels, in the order of the table that has the most."""
        return list(dict.fromkeys(label for table in sorted(tables, key=len, reverse=True) for label in table))

    shown = [case.run.choice for case in comparison.cases]
    return _render("comparison.html", comparison.prediction, shown, cases=comparison.cases, labels=labels)


def framed(page: str) -> str:
    """A page for a notebook's cell, kept apart from the notebook's own styles."""
    return f'<iframe sandbox srcdoc="{html.escape(page)}" style="width:100%;height:720px;border:0"></iframe>'
