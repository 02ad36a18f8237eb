"""The parts that show a model's scores. `bspmine.metrics` says what a score holds; older runs lack some entries."""

import math
from collections.abc import Mapping
from typing import Any

from bspmine.algorithms.display.parts import PAGE_ROWS, Curves, Heatmap, Listing, Part

Score = Mapping[str, Any]

_MEASURES = (
    # The key, the heading, and the format.
    ("accuracy", "accuracy", ".2%"),
    ("auc", "AUC", ".4f"),
    ("log_loss", "log loss", ".4f"),
    ("rmse", "RMSE", ".6g"),
    ("mae", "MAE", ".6g"),
    ("r2", "R²", ".4f"),
)
_NARROW_CLASSES = 6
"""A confusion matrix of more classes takes the page's width."""


def measure_name(key: str) -> str:
    """Return the word for a score's entry, such as AUC for "auc"."""
    return next((heading for known, heading, _ in _MEASURES if known == key), key)


def score_parts(scores: Mapping[str, Score]) -> list[Part]:
    """Return the page's parts for scores by their names. The details by class are those of the last one."""
    named = {name.replace("_", " "): score for name, score in scores.items() if _is_usual(score)}
    if not named:
        return []
    last_name, last = list(named.items())[-1]
    parts = [_measures(named), _by_class(last_name, last), _roc(named), _confusion(last_name, last)]
    return [part for part in parts if part]


def _is_usual(score: Score) -> bool:
    """Tell whether a score has rows and a known measure. A family may have scores of its own."""
    return bool(score.get("rows")) and any(key in score for key, _, _ in _MEASURES)


def _measures(scores: Mapping[str, Score]) -> Listing:
    """Return a row for each score, and one under it for its baseline."""
    measures = [entry for entry in _MEASURES if any(score.get(entry[0]) is not None for score in scores.values())]
    rows = []
    note = ""
    for name, score in scores.items():
        rows.append([name, f"{score['rows']:,}", *(_figure(score.get(key), style) for key, _, style in measures)])
        baseline = score.get("baseline")
        if baseline:
            rows.append([f"{name}, baseline", "", *(_figure(baseline.get(key), style) for key, _, style in measures)])
            note = f"The baseline always gives {'the commonest class' if 'classes' in score else 'the mean'}."
    header = ["", "rows", *(heading for _, heading, _ in measures)]
    return Listing("scores", header, rows, note=note, in_terminal=False)


def _by_class(name: str, score: Score) -> Listing | None:
    if not (score.get("precision") and score.get("recall")):
        return None
    by_class = list(zip(score["classes"], score["precision"], score["recall"], strict=True))
    rows = [
        [label, _figure(precision, ".2%"), _figure(recall, ".2%")] for label, precision, recall in by_class[:PAGE_ROWS]
    ]
    note = f"These are the first {len(rows)} of {len(by_class):,} classes." if len(rows) < len(by_class) else ""
    return Listing(f"classes, {name}", ["class", "precision", "recall"], rows, note=note, in_terminal=False)


def _roc(scores: Mapping[str, Score]) -> Curves | None:
    series = {}
    note = ""
    for name, score in scores.items():
        if score.get("roc"):
            entry = name if score.get("auc") is None else f"{name}, AUC {score['auc']:.3f}"
            series[entry] = ([x for x, _ in score["roc"]], [y for _, y in score["roc"]])
            note = f"The positive class is {score['classes'][-1]!r}. The dashed line is chance."
    if not series:
        return None
    return Curves("ROC curve", series, "false positive rate", "true positive rate", has_diagonal=True, note=note)


def _confusion(name: str, score: Score) -> Heatmap | None:
    """Return the confusion matrix, if it is small. Right answers are blue, and wrong ones orange."""
    matrix = score.get("confusion")
    if not matrix or len(matrix) > PAGE_ROWS:
        return None
    rows = []
    shades = []
    for true_class, (label, counts) in enumerate(zip(score["classes"], matrix, strict=True)):
        rows.append([label, *(f"{count:,}" for count in counts)])
        row_shades = [-math.sqrt(count / (sum(counts) or 1)) for count in counts]  # Rare mistakes still show.
        row_shades[true_class] *= -1
        shades.append(row_shades)
    header = ["true \\ predicted", *score["classes"]]
    note = "The stronger a cell's colour, the greater its share of the true class."
    return Heatmap(f"confusion, {name}", header, rows, shades, note=note, is_wide=len(matrix) > _NARROW_CLASSES)


def _figure(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)
