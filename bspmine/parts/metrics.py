"""How well predictions meet the truth, summed over the ranks."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bspmine.data.names import as_text, name_order, some_of
from bspmine.data.tables.table import Table
from bspmine.device.arrays import Array
from bspmine.errors import warn
from bspmine.runtime import World

SHOWN_CLASSES = 12


def scored(
    world: World,
    table: Table,
    outputs: Iterable[tuple[int, Array]],
    classes: list[str] | None,
    label_map: Mapping[str, str],
) -> dict[str, Any]:
    """`outputs` are this rank's, by chunk. Rows with NaN for an output, or with no target, do not count."""
    pairs: Counter[tuple[float, int]] = Counter()
    moments = []
    for first, found in outputs:
        truth = table.values[-1].between(first, first + len(found)).astype(np.float64)
        counts = ~(np.isnan(truth) | np.isnan(found[:, 0]))
        truth, found = truth[counts], found[counts]
        if classes:
            labels, which = np.unique(truth, return_inverse=True)
            cells, sizes = np.unique(which * len(classes) + found.argmax(axis=1), return_counts=True)
            keys = zip(labels[cells // len(classes)].tolist(), (cells % len(classes)).tolist(), strict=True)
            pairs.update(dict(zip(keys, sizes.tolist(), strict=True)))
        elif len(truth):
            errors = found[:, 0] - truth
            moments.append((len(truth), truth.mean(), truth.var(), errors @ errors, np.abs(errors).sum()))
    everyone = world.allgather_objects((pairs, moments), label="scores")
    if classes:
        return _confusion(world, sum((own for own, _ in everyone), Counter()), table, classes, label_map)
    sizes, means, variances, squares, distances = np.array([m for _, own in everyone for m in own]).reshape(-1, 5).T
    if not (rows := int(sizes.sum())):
        return {"rows": 0}
    spread = float(sizes @ (variances + (means - sizes @ means / rows) ** 2))
    r2 = 1 - float(squares.sum()) / spread if spread else None
    return {"rows": rows, "rmse": math.sqrt(squares.sum() / rows), "mae": float(distances.sum()) / rows, "r2": r2}


def _confusion(
    world: World, pairs: Counter[tuple[float, int]], table: Table, classes: list[str], label_map: Mapping[str, str]
) -> dict[str, Any]:
    """Rows of a label that training never saw are counted apart, and not as errors."""
    categories, index = table.columns[-1].categories, {name: position for position, name in enumerate(classes)}
    cells: Counter[tuple[int, int]] = Counter()
    unseen: Counter[str] = Counter()
    for (value, predicted), rows in pairs.items():
        name = as_text(value) if categories is None else categories[int(value)]
        if (name := label_map.get(name, name)) in index:
            cells[index[name], predicted] += rows
        else:
            unseen[name] += rows
    names, rows = sorted(unseen, key=name_order), cells.total()
    if names and world.rank == 0:
        warn(
            f"{unseen.total():,} rows are not scored, as training never saw their labels {some_of(names)}; it saw "
            f"{some_of(classes)}, so give --map-label OLD=NEW for any that are the same"
        )
    is_small = len(classes) <= 1000
    return {
        "rows": rows,
        "accuracy": sum(cells[each, each] for each in range(len(classes))) / rows if rows else None,
        "classes": classes,
        "confusion": [[cells[a, b] for b in range(len(classes))] for a in range(len(classes))] if is_small else None,
        "unseen_labels": {name: unseen[name] for name in names[:1000]},
    }


def lines(title: str, score: Mapping[str, Any]) -> list[str]:
    apart = (
        f"; {sum(unseen.values()):,} more have labels that training never saw"
        if (unseen := score.get("unseen_labels"))
        else ""
    )
    if not score["rows"]:
        return [f"{title}: no row can be scored{apart.replace(' more', '')}"]
    if "rmse" in score:
        r2 = "" if score["r2"] is None else f", R² {score['r2']:.4f}"
        return [f"{title}: RMSE {score['rmse']:.6g}, MAE {score['mae']:.6g}{r2} on {score['rows']:,} rows"]
    head, classes = f"{title}: accuracy {score['accuracy']:.2%} on {score['rows']:,} rows{apart}", score["classes"]
    if len(classes) > SHOWN_CLASSES:
        return [head]
    table = [
        ["true \\ predicted", *classes],
        *([name, *(f"{n:,}" for n in row)] for name, row in zip(classes, score["confusion"], strict=True)),
    ]
    widths = [max(map(len, column)) + 2 for column in zip(*table, strict=True)]
    return [head, *("".join(map(str.rjust, row, widths)) for row in table)]
