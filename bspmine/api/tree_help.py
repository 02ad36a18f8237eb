"""The docstrings of the estimators of trees and forests, which have most parameters in common."""

from bspmine.api.estimators import RESOURCES_HELP

_FOREST = """
    n_estimators : int, default 100
        The number of trees.
    bootstrap : bool, default True
        Whether each tree learns from a bootstrap sample of the rows, or from all of them.
    max_samples : int or float, optional
        The draws of a bootstrap sample, on average: a number, or a fraction of the rows. By default there are as many
        as rows.
    oob_score : bool, default False
        Whether to set `oob_score_`, from each row's prediction by the trees that did not draw it."""

_TREE = """
    restarts : int, default 8
        The number of random trees that the strategy "restarts" chooses from."""

_CLASSES = """
    criterion : {"gini", "entropy", "log_loss"}, default "gini"
        The impurity that a split minimises. The last two are the same.
    class_weight : dict or "balanced", optional
        The weight of each class.
    prune : {"none", "mdl"}, default "none"
        With "mdl", a grown tree is pruned by minimum description length."""

_REGRESSION = """
    criterion : {"squared_error"}
        The impurity that a split minimises."""

_SHARED = """
    max_depth : int, optional
        The most splits from the root to a leaf.
    max_leaf_nodes : int, optional
        The most leaves of a tree. The splits that lower the impurity most are made first.
    min_samples_split, min_samples_leaf : int or float, default 2 and 1
        The fewest rows in a node that is split, and in a leaf. A float is a fraction of the rows.
    min_weight_fraction_leaf : float, default 0
        The least fraction of all weight in a leaf.
    min_impurity_decrease : float, default 0
        The least by which a split must lower the tree's mean impurity.
    max_features : int, float, "sqrt", "log2" or None
        The columns that each node draws: a number, a fraction, or a function of their number. None means all.
    ccp_alpha : float, default 0
        A subtree is pruned if it lowers the mean impurity by no more than this for each of its splits.
    category_penalty : float, default 1.5
        How much a split of a column with over 32 categories is penalised for the noise that it fits.
    random_state : int, generator or None, default 0
        The seed of all draws.
    n_jobs : int, optional
        Each rank's threads, or -1 for its share of the cores. `n_threads` is another name for it.
    scheme, window : str and int, default "basic" and 4
        How the threads share a level. They do not change the model."""


def docstring(summary: str, is_forest: bool, is_classifier: bool) -> str:
    """Return the docstring of one of the four estimators."""
    parameters = (_FOREST if is_forest else _TREE) + (_CLASSES if is_classifier else _REGRESSION) + _SHARED
    return f"{summary}\n{RESOURCES_HELP}\n    Parameters\n    ----------{parameters}\n    "
