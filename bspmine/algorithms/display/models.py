"""The display that every model of a table gets, from what it has."""

from collections.abc import Mapping
from typing import Any, Protocol

from bspmine.algorithms.display.labels import column_label
from bspmine.algorithms.display.page import Display
from bspmine.algorithms.display.parts import Bars, Part, Picture, Verbatim
from bspmine.algorithms.display.scores import measure_name, score_parts


class ScoredModel(Protocol):
    """What a display needs of a model. The first line of its text is the headline, and any others are shown too.

    It may also have these, each of which gives a part:

    importances
        Each attribute's fraction of the importance, by its name. `IMPORTANCE` may say in words what that measures.
    history
        A `History`, such as the loss by epoch.
    to_svg()
        A picture of a tree.
    """

    scores: dict[str, dict[str, Any]]

    def score_lines(self) -> list[str]: ...


def model_display(model: ScoredModel) -> Display:
    """Return the model's scores and leading attributes, and for the page its curves and its tree."""
    score_lines = model.score_lines()
    headline, *lines = str(model).split("\n")
    details = [line for line in lines if line not in score_lines]

    tabulated = score_parts(model.scores)
    printed = Verbatim("scores", score_lines, on_page=bool(score_lines) and not tabulated)
    parts = [printed, *tabulated, *_leading_attributes(model)]
    history = getattr(model, "history", None)
    if history is not None and len(history):
        parts.append(history.curves())
    if hasattr(model, "to_svg"):
        note = "A stronger colour is a purer node, or a higher value. An ellipsis marks a node that has more under it."
        parts.append(Picture("the top of the tree", model.to_svg(), note=note, is_wide=True))
    parts.sort(key=lambda part: part.is_wide)  # The narrow parts then fill the page's two columns together.
    if details:
        parts.insert(0, Verbatim("the model", details, is_wide=True))
    return Display(headline, parts)


def _leading_attributes(model: ScoredModel) -> list[Part]:
    """Return the importance by permutation if a score has it, since the model's own favours many-valued attributes."""
    for name, score in reversed(model.scores.items()):
        drops = _positive(score.get("permutation_importance") or {})
        if drops:
            measure = measure_name(score.get("importance_measure", "the score"))
            title = f"leading attributes, by the drop in {measure} when shuffled"
            note = f"This is measured on the {name.replace('_', '-')} rows."
            style = ".4f" if 1e-3 < max(drops.values()) < 1 else ",.4g"
            return [Bars(title, drops, style, name_of=column_label, note=note)]

    shares = _positive(getattr(model, "importances", {}))
    measure = getattr(model, "IMPORTANCE", "the drop in impurity")
    title = f"leading attributes, by their share of {measure}"
    return [Bars(title, shares, ".1%", name_of=column_label)] if shares else []


def _positive(importances: Mapping[str, float]) -> dict[str, float]:
    return {name: importance for name, importance in importances.items() if importance > 0}
