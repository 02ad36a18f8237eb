"""The lines in which a score is printed. A score that an earlier version stored lacks some of the entries."""

from collections.abc import Mapping
from typing import Any

from bspmine.data.names import printable

SHOWN_CLASSES = 12
"""The confusion matrix is printed for up to so many classes."""
_SHOWN_AUC_ERROR = 0.001
"""A bound on the AUC's error is printed if it is larger than this."""

Score = Mapping[str, Any]


def lines(title: str, score: Score) -> list[str]:
    """Return a line of the model's measures and one of the baseline's, and then what there is about the classes."""
    if "classes" in score:
        return _classifier_lines(title, score)
    if not score["rows"]:
        return [f"{title}: no row can be scored"]
    r2 = "" if score["r2"] is None else f", R² {score['r2']:.4f}"
    printed = [f"{title}: {_errors(score)}{r2} on {score['rows']:,} rows"]
    if "baseline" in score:
        printed.append(f"  always the mean, {score['baseline']['mean']:.6g}: {_errors(score['baseline'])}")
    return printed


def _errors(score: Score) -> str:
    return f"RMSE {score['rmse']:.6g}, MAE {score['mae']:.6g}"


def _classifier_lines(title: str, score: Score) -> list[str]:
    unseen_rows = score.get("unseen_rows") or sum(score.get("unseen_labels", {}).values())
    if not score["rows"]:
        head = f"{title}: no row can be scored"
        return [f"{head}; {unseen_rows:,} have labels that training never saw" if unseen_rows else head]

    head = f"{title}: accuracy {score['accuracy']:.2%} on {score['rows']:,} rows"
    if unseen_rows:
        head += f"; {unseen_rows:,} more have labels that training never saw"
    printed = [head]
    if "baseline" in score:
        baseline = score["baseline"]
        printed = [
            f"{head}; {_auc_and_loss(score)}",
            f"  always {baseline['class']!r}: accuracy {baseline['accuracy']:.2%}; {_auc_and_loss(baseline)}",
        ]
    if len(score["classes"]) <= SHOWN_CLASSES:
        return [*printed, *_matrix_lines(score)]
    if "recall" in score:
        return [*printed, _range_line(score, "precision"), _range_line(score, "recall")]
    return printed


def _auc_and_loss(score: Score) -> str:
    loss = f"log loss {score['log_loss']:.4f}"
    if score["auc"] is None:
        return loss
    error = score.get("auc_error", 0)
    bound = f" ± {error:.4f}" if error > _SHOWN_AUC_ERROR else ""
    return f"AUC {score['auc']:.4f}{bound}, {loss}"


def _range_line(score: Score, measure: str) -> str:
    """Return the mean of a measure over the classes that have it, and its worst class."""
    values = {name: value for name, value in zip(score["classes"], score[measure], strict=True) if value is not None}
    worst = min(values, key=values.__getitem__)
    mean = sum(values.values()) / len(values)
    return f"  {measure}: {mean:.1%} on average, and least for {worst!r} at {values[worst]:.1%}"


def _matrix_lines(score: Score) -> list[str]:
    """Return the confusion matrix, with each class's recall beside its row and its precision beneath its column."""
    names = [printable(name) for name in score["classes"]]
    table = [["true \\ predicted", *names]]
    for name, counts in zip(names, score["confusion"], strict=True):
        table.append([name, *(f"{count:,}" for count in counts)])
    if "recall" in score:
        for row, cell in zip(table, ["recall", *map(_percent, score["recall"])], strict=True):
            row.append(cell)
        table.append(["precision", *map(_percent, score["precision"]), ""])
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return ["".join(map(str.rjust, row, widths)).rstrip() for row in table]


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"
