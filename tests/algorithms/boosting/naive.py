"""Gradient boosting as a textbook has it: floats, one leaf at a time, and every split tried on the rows themselves."""

from dataclasses import dataclass

import numpy as np


@dataclass
class Node:
    rows: np.ndarray
    depth: int
    l2: float
    gain: float = 0.0
    attribute: int = -1
    goes_left: np.ndarray = None
    child_l2: float = 0.0
    is_split: bool = False


def number_splits(column):
    values = np.unique(column[~np.isnan(column)])
    for is_missing_left in (False, True):
        for value in values:
            yield (column <= value) | (is_missing_left & np.isnan(column)), 0.0


def category_splits(column, n_categories, gradients, hessians, smoothing):
    codes = np.nan_to_num(column, nan=-1)
    members = [codes == code for code in np.unique(codes)]
    if n_categories <= 4:
        yield from ((member, 0.0) for member in members)
        return
    members = [member for member in members if member.sum() >= 10]
    members.sort(key=lambda member: gradients[member].sum() / (hessians[member].sum() + smoothing))
    for ordered in (members, members[::-1]):
        tried = 0
        for length in range(1, min(32, (len(members) + 1) // 2) + 1):
            chosen = np.any(ordered[:length], axis=0)
            if chosen.sum() - tried >= 100 and (~chosen).sum() >= 100:
                tried = chosen.sum()
                yield chosen, smoothing


def search(node, X, gradients, hessians, n_categories, mean_weight, options):
    g, h = gradients[node.rows], hessians[node.rows]
    l2 = options.get("l2", 0)
    if node.depth >= options.get("max_depth", np.inf):
        return node
    for attribute, column in enumerate(X[node.rows].T):
        splits = number_splits(column)
        if attribute in n_categories:
            splits = category_splits(column, n_categories[attribute], g, h, 10 * mean_weight)
        for left, more_l2 in splits:
            if min(left.sum(), (~left).sum()) < options.get("min_samples_leaf", 20):
                continue
            gain = sum(g[side].sum() ** 2 / (h[side].sum() + l2 + more_l2) for side in (left, ~left))
            gain -= g.sum() ** 2 / (h.sum() + l2)
            if gain > node.gain * (1 + 1e-9) + 1e-9:
                node.gain, node.attribute, node.goes_left, node.child_l2 = gain, attribute, left, l2 + more_l2
    return node


def best_first_tree(X, gradients, hessians, n_categories, mean_weight, options):
    """Return the leaves, and the attribute and the gain of each split in turn."""
    about = X, gradients, hessians, n_categories, mean_weight, options
    leaves = [search(Node(np.arange(len(X)), 0, options.get("l2", 0)), *about)]
    splits = []
    while len(leaves) < options.get("max_leaves", 31):
        best = max(leaves, key=lambda leaf: leaf.gain)
        if not best.gain:
            break
        leaves = [leaf for leaf in leaves if leaf is not best]
        splits.append((best.attribute, best.gain))
        for side in (best.goes_left, ~best.goes_left):
            leaves.append(search(Node(best.rows[side], best.depth + 1, best.child_l2), *about))
    return leaves, splits


def lower_median(values, weights):
    order = np.argsort(values)
    return values[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]


def first_scores(y, weights, n_classes, loss):
    if loss == "absolute_error":
        return [lower_median(y, weights)]
    if not n_classes:
        return [np.average(y, weights=weights)]
    priors = np.bincount(y.astype(int), weights) / weights.sum()
    return [np.log(priors[1] / priors[0])] if n_classes == 2 else np.log(priors)


def derivatives(scores, y, n_classes, loss):
    if not n_classes:
        residuals = scores - y[:, None]
        return np.sign(residuals) if loss == "absolute_error" else residuals, np.ones_like(scores)
    if n_classes == 2:
        chances = 1 / (1 + np.exp(-scores))
        return chances - y[:, None], chances * (1 - chances)
    chances = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    return chances - np.eye(n_classes)[y.astype(int)], chances * (1 - chances) * n_classes / (n_classes - 1)


def boosted(X, y, weights, n_classes, n_categories, options):
    """Return the training rows' scores, and the splits of each tree."""
    loss = options.get("loss")
    scores = np.tile(first_scores(y, weights, n_classes, loss), (len(y), 1))
    all_splits = []
    for _ in range(options["trees"]):
        gradients, hessians = (values * weights[:, None] for values in derivatives(scores, y, n_classes, loss))
        for output, (g, h) in enumerate(zip(gradients.T, hessians.T, strict=True)):
            leaves, splits = best_first_tree(X, g, h, n_categories, weights.mean(), options)
            all_splits.append(splits)
            for leaf in leaves:
                value = -g[leaf.rows].sum() / (h[leaf.rows].sum() + leaf.l2)
                if n_classes:
                    value = np.clip(value, -10, 10)
                if loss == "absolute_error":
                    value = lower_median(y[leaf.rows] - scores[leaf.rows, 0], weights[leaf.rows])
                scores[leaf.rows, output] += options.get("learning_rate", 0.1) * value
    return scores, all_splits
