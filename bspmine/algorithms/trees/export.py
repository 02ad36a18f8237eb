"""A tree as text, as SQL and as a picture. None of them recurses, so a tree may be of any depth."""

import html
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bspmine.algorithms.trees.model import Model
from bspmine.algorithms.trees.tree import Tree
from bspmine.parts.quoting import plain, shortest, sql_name, sql_text
from costmodel.words import plural

MOST_INDENTS = 40
_BOX, _GAP, _LINE = (168, 44), (10, 34), 26


def _test(model: Model, tree: Tree, node: int) -> tuple[str, float, list[str], bool]:
    column = model.schema.columns[tree.attribute[node]]
    listed = [(column.categories or [])[code] for code in tree.listed[tree.first[node] : tree.first[node + 1]]]
    return column.name, float(tree.threshold[node]), listed, bool(tree.missing_left[node])


def _condition(model: Model, tree: Tree, node: int) -> str:
    name, threshold, listed, missing_left = _test(model, tree, node)
    if threshold == math.inf or (math.isnan(threshold) and not listed):
        return f"{plain(name)} is {'missing' if missing_left else 'present'}"
    test = f"in {{{', '.join(map(plain, listed))}}}" if listed else f"< {shortest(threshold)}"
    return f"{plain(name)} {test}{' or missing' * missing_left}"


def _verdicts(model: Model, tree: Tree) -> list[str]:
    values, rows = model.node_values(tree), [plural(count, "row") for count in tree.sums[:, 0].tolist()]
    if not model.classes:
        return [f"{value:.6g} ({count})" for value, count in zip(values[:, 0].tolist(), rows, strict=True)]
    best = zip(values.argmax(axis=1).tolist(), values.max(axis=1).tolist(), rows, strict=True)
    return [f"{plain(model.classes[label])} ({share:.0%} of {count})" for label, share, count in best]


def text_lines(model: Model, tree: Tree) -> Iterator[str]:
    """Past `MOST_INDENTS`, a line gives its depth as a number."""
    verdicts, waiting = _verdicts(model, tree), [(0, 0, "if")]
    while waiting:
        node, depth, word = waiting.pop()
        indent = "  " * depth if depth <= MOST_INDENTS else f"{'  ' * MOST_INDENTS}[{depth}] "
        if tree.attribute[node] < 0:
            yield f"{indent}{'else: ' * (word == 'elif')}{verdicts[node]}\n"
            continue
        left = int(tree.left[node])
        is_last = tree.attribute[left] < 0
        yield f"{indent}{word} {_condition(model, tree, node)}:{f' {verdicts[left]}' if is_last else ''}\n"
        waiting += [(left + 1, depth, "elif"), *[(left, depth + 1, "if")] * int(not is_last)]


def _sql_condition(model: Model, tree: Tree, node: int, goes_left: bool) -> str:
    name, threshold, listed, missing_left = _test(model, tree, node)
    column, takes_missing = sql_name(name), missing_left == goes_left
    if threshold == math.inf or (math.isnan(threshold) and not listed):
        return f"{column} IS {'NULL' if takes_missing else 'NOT NULL'}"
    names = ", ".join(map(sql_text, listed))
    test = f"{'IN' if goes_left else 'NOT IN'} ({names})" if listed else f"{'<' if goes_left else '>='} {threshold!r}"
    return f"{column} {test}{f' OR {column} IS NULL' * takes_missing}"


def sql_lines(model: Model, tree: Tree) -> Iterator[str]:
    """Only a node's smaller side is nested, and the larger goes on in the same CASE. Parsers allow little nesting."""
    values, sizes = model.node_values(tree), [1] * len(tree.left)
    for node in np.flatnonzero(tree.attribute >= 0)[::-1].tolist():
        sizes[node] = sizes[tree.left[node]] + sizes[tree.left[node] + 1]

    def value(leaf: int) -> str:
        return sql_text(model.classes[values[leaf].argmax()]) if model.classes else repr(float(values[leaf, 0]))

    yield "CASE\n" if sizes[0] > 1 else f"{value(0)}\n"
    waiting = [(0, 1)] * (sizes[0] > 1)
    while waiting:
        node, depth = waiting.pop()
        if sizes[node] == 1:
            yield f"{'  ' * depth}ELSE {value(node)}\n{'  ' * (depth - 1)}END\n"
            continue
        smaller, larger = sorted((int(tree.left[node]), int(tree.left[node]) + 1), key=sizes.__getitem__)
        condition = _sql_condition(model, tree, node, smaller < larger)
        yield f"{'  ' * depth}WHEN {condition} THEN {value(smaller) if sizes[smaller] == 1 else 'CASE'}\n"
        waiting += [(larger, depth), *[(smaller, depth + 1)] * (sizes[smaller] > 1)]


def picture(model: Model, tree: Tree, max_depth: int) -> str:
    """The top of a tree as SVG. A box's whole text shows when it is pointed at."""
    verdicts, depths = _verdicts(model, tree), tree.depths()
    shown = (tree.attribute >= 0) & (depths < max_depth)
    columns: dict[int, float] = {}
    waiting, inner = [0], []
    while waiting:
        if shown[node := waiting.pop()]:
            inner.append(node)
            waiting += [int(tree.left[node]) + 1, int(tree.left[node])]
        else:
            columns[node] = len(columns)
    width = len(columns) * (_BOX[0] + _GAP[0])
    height = (max(depths[list(columns)]) + 1) * (_BOX[1] + _GAP[1]) - _GAP[1] + 2
    for node in inner[::-1]:
        columns[node] = (columns[tree.left[node]] + columns[tree.left[node] + 1]) / 2
    places = {
        node: ((at + 0.5) * (_BOX[0] + _GAP[0]), 1 + int(depths[node]) * (_BOX[1] + _GAP[1]))
        for node, at in columns.items()
    }
    parts: list[Any] = []
    for node in inner:
        for child, word in ((tree.left[node], "yes"), (tree.left[node] + 1, "no")):
            (x, y), (to_x, to_y) = places[node], places[child]
            parts.append(f'<path d="M{x} {y + _BOX[1]}L{to_x} {to_y}" stroke="#8a9099"/>')
            parts.append(f'<text x="{to_x + (-14 if word == "yes" else 14)}" y="{to_y - 6}" fill="#666">{word}</text>')
    for node, (x, y) in places.items():
        is_leaf = tree.attribute[node] < 0
        lines = [verdicts[node]] if is_leaf else [_condition(model, tree, node) if shown[node] else "…", verdicts[node]]
        parts.append(f"<g><title>{html.escape(chr(10).join(lines))}</title>")
        fill = "#dcf0e8" if is_leaf else "#e3eff8"
        box = f'x="{x - _BOX[0] / 2}" y="{y}" width="{_BOX[0]}" height="{_BOX[1]}" rx="5"'
        parts.append(f'<rect {box} fill="{fill}" stroke="#8a9099"/>')
        for number, line in enumerate(lines):
            short = line if len(line) <= _LINE else line[: _LINE - 1] + "…"
            parts.append(f'<text x="{x}" y="{y + 18 + 16 * number + 8 * is_leaf}">{html.escape(short)}</text>')
        parts.append("</g>")
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="11" text-anchor="middle">', *parts, "</svg>\n"])
