"""Boosted trees as users get them: they predict, explain and save themselves.

The exports and the file writer are imported when they are called, so that a job which only fits does not load them.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from bspmine.algorithms.boosting.ensemble import BoostedTrees, TreeScorer
from bspmine.algorithms.history import History
from bspmine.algorithms.tabular.model import Outputs, TableModel
from bspmine.backend.arrays import Floats, FloatTable
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Table
from costmodel.files import PathLike
from costmodel.words import plural


@dataclass(repr=False, eq=False)
class BoostedModel(TableModel):
    """Gradient-boosted trees. A row's score for an output is the `initial` one plus the value of a leaf of each tree.

    For regression the score is the prediction. For two classes it is the log odds of the second, and for any other
    number of classes the scores' softmax gives the probabilities.

    Attributes
    ----------
    loss
        "log_loss", "squared_error" or "absolute_error".
    history
        The mean loss after each round, from round 0. It goes on past the last tree if boosting was stopped early.

    Examples
    --------
    >>> import bspmine
    >>> estimator = bspmine.GradientBoostingClassifier(n_estimators=5, min_samples_leaf=1)
    >>> model = estimator.fit([[1], [2], [8], [9]], ["low", "low", "high", "high"]).model_
    >>> model.n_rounds, model.predict(np.array([[3], [7]])).tolist()
    (5, ['low', 'high'])
    """

    IMPORTANCE: ClassVar[str] = "the gain"

    schema: Schema
    classes: list[str] | None
    loss: str
    initial: Floats
    trees: BoostedTrees
    history: History
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def n_trees(self) -> int:
        return len(self.trees.n_nodes)

    @property
    def n_rounds(self) -> int:
        return self.n_trees // len(self.initial)

    @property
    def n_leaves(self) -> int:
        return (len(self.trees.attribute) + self.n_trees) // 2

    @property
    def importances(self) -> dict[str, float]:
        """Each attribute's fraction of the gain of all splits."""
        return dict(zip(self.attributes, self._importances().tolist(), strict=True))

    def _importances(self) -> Floats:
        # A leaf is counted under the first attribute, where its gain of 0 does no harm.
        gains = self.trees.gain / (self.trees.gain.max() or 1)
        totals = np.bincount(self.trees.attribute.clip(0), gains, len(self.attributes))
        return totals / (totals.sum() or 1)

    def raw_scores(self, table: Table, start: int, stop: int) -> Outputs:
        """Yield each chunk of these rows: its first row, and its scores with the shape (rows, outputs)."""
        for first, scores in TreeScorer(self.trees, self.initial).scores(table, start, stop):
            yield first, scores.T

    def outputs(self, table: Table, start: int, stop: int) -> Outputs:
        for first, scores in self.raw_scores(table, start, stop):
            yield first, _probabilities(scores, len(self.classes)) if self.classes else scores

    def to_lightgbm(self) -> str:
        """Return the model in LightGBM's text format, which `lightgbm.Booster(model_str=...)` loads.

        The booster takes the rows that `encode` returns. It predicts the value, the probability of the second of two
        classes, or else that of each class.
        """
        from bspmine.algorithms.boosting.export import model_text

        return model_text(self.schema, self.classes, self.loss, self.initial, self.trees)

    def encode(self, data: Any, **reading: Any) -> FloatTable:
        """Return rows as the numbers that the model's splits test, with the shape (rows, attributes).

        A category becomes its code, a time its seconds, and a missing value NaN. The parameters are those of `predict`.
        """
        from bspmine.algorithms.tabular.lightgbm_inputs import encoded

        return encoded(self.schema, data, reading)

    def to_svg(self, tree: int = 0, max_depth: int = 4) -> str:
        """Return a picture of the top of one tree.

        Parameters
        ----------
        tree
            The number of the tree, from 0.
        max_depth
            The levels of splits that are drawn.
        """
        from bspmine.algorithms.boosting.picture import tree_svg

        if not -self.n_trees <= tree < self.n_trees:
            raise IndexError(f"there is no tree {tree}; give one from 0 to {self.n_trees - 1:,}")
        return tree_svg(self.schema, self.classes, self.trees, tree % self.n_trees, max_depth)

    def save(self, path: PathLike) -> None:
        """Write the file that `bspmine run` writes as model.json. `bspmine.load` and `bspmine apply` take it."""
        from bspmine.algorithms.boosting.model_file import write_model_file

        write_model_file(path, self.schema, self.classes, self.loss, self.initial, self.trees)

    def __repr__(self) -> str:
        leaves = "1 leaf" if self.n_leaves == 1 else f"{self.n_leaves:,} leaves"
        headline = f"{plural(self.n_trees, 'boosted tree')} {self._task_words()}: {leaves}"
        if len(self.history) - 1 > self.n_rounds:
            headline += f", from the best {self.n_rounds:,} of {len(self.history) - 1:,} rounds"
        return "\n".join([headline, *self.score_lines()])


def _probabilities(scores: FloatTable, n_classes: int) -> FloatTable:
    if n_classes == 2:
        scores = np.stack([np.zeros(len(scores)), scores[:, 0]]).T
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.ascontiguousarray(odds / odds.sum(axis=1, keepdims=True))
