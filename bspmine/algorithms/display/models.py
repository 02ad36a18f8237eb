"""The display that every model of a table gets, from what it has."""

from typing import Any, Protocol

from bspmine.algorithms.display.page import Display
from bspmine.algorithms.display.parts import Bars, Part, Picture, Verbatim
from bspmine.algorithms.display.scores import score_parts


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

    parts: list[Part] = []
    if details:
        parts.append(Verbatim("the model", details, is_wide=True))
    parts.append(Verbatim("scores", score_lines, on_page=False))
    parts += score_parts(model.scores)
    parts += _leading_attributes(model)

    history = getattr(model, "history", None)
    if history is not None and len(history):
        parts.append(history.curves())
    if hasattr(model, "to_svg"):
        note = "Point at a box for its whole text."
        parts.append(Picture("the top of the tree", model.to_svg(), note=note, is_wide=True))
    return Display(headline, parts)


def _leading_attributes(model: ScoredModel) -> list[Part]:
    """Return the importance by permutation if a score has it, since the model's own favours many-valued attributes."""
    for name, score in reversed(model.scores.items()):
        if score.get("permutation_importance"):
            measure = str(score.get("importance_measure", "the score")).replace("_", " ")
            title = f"leading attributes, by the loss in {measure} when each is shuffled"
            note = f"It is measured on the rows of the score {name.replace('_', ' ')!r}."
            return [Bars(title, score["permutation_importance"], ".4f", note=note)]

    importances = {name: share for name, share in getattr(model, "importances", {}).items() if share}
    if not importances:
        return []
    measure = getattr(model, "IMPORTANCE", "the drop in impurity")
    return [Bars(f"leading attributes, by their share of {measure}", importances, ".1%")]
