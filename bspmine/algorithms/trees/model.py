"""A tree or a forest as users get it: it predicts, explains and saves itself.

The exports and the file writer are imported when they are called, so that a job which only fits does not load them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from bspmine.algorithms.tabular.model import Outputs, TableModel
from bspmine.algorithms.tabular.settings import TableSettings
from bspmine.algorithms.tabular.targets import in_training
from bspmine.algorithms.trees.fitted import FittedTrees
from bspmine.algorithms.trees.impurity import impurity_drops
from bspmine.algorithms.trees.kernels.arrays import AMOUNT
from bspmine.algorithms.trees.kernels.descent import add_node_values
from bspmine.algorithms.trees.tree import Tree, with_tested_attributes
from bspmine.backend.arrays import Floats, FloatTable, Int32s
from bspmine.data.tables.table import Table
from costmodel.files import PathLike
from costmodel.words import plural

_HUGE_VALUE = 2.0**1000
_HUGE_VALUE_SCALE = 2.0**-20
"""A forest with huge values adds them up at this scale, so that their sum does not overflow."""

SkippedRows = Callable[[int, int, int], Int32s]
"""`skipped(tree_number, start, stop)` is not 0 for those rows of that range which the tree is to leave alone."""


@dataclass(repr=False, eq=False)
class TreeModel(FittedTrees, TableModel):
    """A decision tree or a random forest.

    `scores` are what the run measured, under the names "test", "holdout" and "out_of_bag".

    Examples
    --------
    >>> import bspmine
    >>> model = bspmine.DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"]).model_
    >>> model.n_nodes, model.predict(np.array([[3], [7]])).tolist()
    (3, ['low', 'high'])
    """

    scores: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copy only the arrays that joblib has mapped read-only, which compiled code does not take."""
        writable = partial(np.require, requirements=["WRITEABLE", "ALIGNED", "ENSUREARRAY"])
        trees = [Tree(*map(writable, tree)) for tree in state["trees"]]
        vars(self).update(state, trees=trees)

    @property
    def importances(self) -> dict[str, float]:
        """Each attribute's fraction of the drop in impurity, as a mean over the trees."""
        return dict(zip(self.attributes, self._importances().tolist(), strict=True))

    def _importances(self) -> Floats:
        fractions = np.zeros(len(self.attributes))
        for tree in self.trees:
            # A leaf is counted under the first attribute, where its drop of 0 does no harm.
            drops = np.bincount(tree.attribute.clip(0), impurity_drops(tree, self.criterion), len(fractions))
            fractions += drops / (drops.sum() or 1)
        return fractions / (fractions.sum() or 1)

    def outputs(self, table: Table, start: int, stop: int, skipped: SkippedRows | None = None) -> Outputs:
        """Yield each chunk of these rows: its first row, and the mean of the trees' values, or NaN if all skip it."""
        trees = self.trees
        attributes: Sequence[int] = range(len(self.attributes))
        if table.sparse is not None:  # Only the columns that some split tests are expanded.
            trees, attributes = with_tested_attributes(trees)
        for first, values in table.chunks(start, stop, attributes):
            for row in range(0, values.shape[1], self._rows_per_chunk):
                chunk = np.ascontiguousarray(values[:, row : row + self._rows_per_chunk])
                yield first + row, self._mean_values(trees, chunk, first + row, skipped)

    def _mean_values(
        self, trees: list[Tree], values: FloatTable, first_row: int, skipped: SkippedRows | None
    ) -> FloatTable:
        n_rows = values.shape[1]
        total = np.zeros((n_rows, self.n_outputs))
        n_voters = np.zeros(n_rows)
        for number, tree in enumerate(trees):
            is_skipped = skipped(number, first_row, first_row + n_rows) if skipped else None
            leaves = tree.leaves(values, is_skipped)
            add_node_values(tree.sums, leaves, not self.classes, self.offset, self._sum_scale, total, n_voters)
        total /= np.where(n_voters > 0, n_voters * self._sum_scale, np.nan)[:, None]
        return total

    @cached_property
    def _sum_scale(self) -> float:
        if self.classes or not self.is_forest:
            return 1.0
        largest = max(float(np.abs(self.offset + tree.sums[:, AMOUNT]).max()) for tree in self.trees)
        return _HUGE_VALUE_SCALE if largest > _HUGE_VALUE else 1.0

    def held_out(self, table: Table, settings: TableSettings, rank: int) -> Outputs:
        """Yield the outputs for a rank's rows. Those that were trained on go down no tree, and get NaN."""

        def is_trained_on(tree_number: int, start: int, stop: int) -> Int32s:
            return in_training(settings, table, start, stop)

        return self.outputs(table, *table.local_range(rank), is_trained_on)

    def to_text(self, tree: int | None = None) -> str:
        """Return the model as indented conditions.

        Parameters
        ----------
        tree
            The number, from 0, of the one tree to export. By default a forest is exported whole.
        """
        from bspmine.algorithms.trees import export

        if tree is None and self.is_forest:
            return "".join(export.forest_lines(self))
        return "".join(export.text_lines(self, self._tree(tree or 0)))

    def to_sql(self, tree: int | None = None, *, typed: bool = False) -> str:
        """Return the model's prediction as one SQL expression, over columns of the attributes' names.

        Parameters
        ----------
        tree
            The number, from 0, of the one tree to export. By default a forest is exported whole.
        typed
            Whether the table is known to hold numbers as numbers, categories as the model spells them, and NULL for
            what is missing. The expression then leaves out the subqueries that clean the cells.
        """
        from bspmine.algorithms.trees import sql

        if tree is None and self.is_forest:
            return "".join(sql.forest_lines(self, typed))
        return "".join(sql.tree_lines(self, self._tree(tree or 0), typed))

    def to_lightgbm(self) -> str:
        """Return the model in LightGBM's text format, which `lightgbm.Booster(model_str=...)` loads.

        The booster takes the rows that `encode` returns. It predicts the value, the probability of the second of two
        classes, or else that of each class.
        """
        from bspmine.algorithms.trees.lightgbm_export import model_text

        return model_text(self)

    def encode(self, data: Any, **reading: Any) -> FloatTable:
        """Return rows as the numbers that the model's splits test, with the shape (rows, attributes).

        A category becomes its code, a time its seconds, and a missing value NaN. The parameters are those of `predict`.
        """
        from bspmine.algorithms.tabular.lightgbm_inputs import encoded

        return encoded(self.schema, data, reading)

    def to_svg(self, tree: int = 0, max_depth: int = 4) -> str:
        """Return a picture of the top of one tree. For a forest, a caption says which of its trees that is.

        Parameters
        ----------
        tree
            The number of the tree, from 0.
        max_depth
            The levels of splits that are drawn.
        """
        from bspmine.algorithms.trees.picture import tree_svg

        chosen = self._tree(tree)
        caption = ""
        if self.is_forest:
            caption = f"Only tree {tree % len(self.trees)} of a forest of {plural(len(self.trees), 'tree')}"
        return tree_svg(self, chosen, max_depth, caption)

    def _tree(self, number: int) -> Tree:
        if not -len(self.trees) <= number < len(self.trees):
            raise IndexError(f"there is no tree {number}; give one from 0 to {len(self.trees) - 1:,}")
        return self.trees[number]

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def save(self, path: PathLike) -> None:
        """Write the file that `bspmine run` writes as model.json. `bspmine.load` and `bspmine apply` take it."""
        from bspmine.algorithms.trees.model_writer import write_model

        write_model(self, path)

    def __repr__(self) -> str:
        kind = f"a forest of {plural(len(self.trees), 'tree')}" if self.is_forest else "a tree"
        headline = f"{kind} {self._task_words()}: {plural(self.n_nodes, 'node')}, depth {self.depth:,}"
        return "\n".join([headline, *self.score_lines()])
