"""Grow a tree breadth first: every level is one pass to evaluate, a choice of winners, and one pass to split.

Every rank keeps the tree's shape. A `Layout` says which entries it has, and makes the exchanges that this calls for.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from bspmine.algorithms.trees.kernels import categories, scan, split
from bspmine.algorithms.trees.kernels.arrays import SQUARED_ERROR, Best, Level, Splits, Sums, Targets
from bspmine.algorithms.trees.kernels.rows import draw_attributes
from bspmine.algorithms.trees.kernels.segments import best_splits
from bspmine.algorithms.trees.layouts import Layout
from bspmine.algorithms.trees.lists import Lists
from bspmine.algorithms.trees.schemes import Schedule
from bspmine.algorithms.trees.settings import Settings
from bspmine.algorithms.trees.shape import Shape
from bspmine.algorithms.trees.targets import Problem, weigh_rows
from bspmine.algorithms.trees.tree import Tree, pruned
from bspmine.device.arrays import Array, Int32Table, Int64s, Int64Table
from bspmine.errors import InputError
from bspmine.runtime.ledger import Ledger
from bspmine.runtime.randomness import stream_key

_log = logging.getLogger("bspmine")


@dataclass
class Grower:
    """`kinds` are the categories of each attribute, or 0 for numbers.

    The `ledger` keeps the attribute that won at each node. A level that it has is grown again from just those, which
    gives the same splits under any layout.
    """

    layout: Layout
    problem: Problem
    settings: Settings
    kinds: Int64s
    schedule: Schedule
    ledger: Ledger

    def grow(self, lists: Lists, weights: Int32Table | None, features: int, numbers: Sequence[int]) -> list[Tree]:
        """The trees of these `numbers`, each with a row of `weights`, and with a root of its own in the `lists`.

        Those have the rows of some weight, and are used up. Each node draws so many `features`.
        """
        world, rows = self.layout.world, len(self.problem.values)
        keys = np.array([stream_key(self.settings.seed, "attributes", number) for number in numbers])
        targets, roots = weigh_rows(self.problem, weights)
        targets = Targets(*world.gpu.put(*targets)) if world.gpu else targets
        shape = Shape(roots, self.settings, self.problem.criterion == SQUARED_ERROR)
        lightest = float(self.settings.min_weight_fraction_leaf) * self.problem.weight_of(roots[0])
        if 0 < len(shape.frontier) < len(roots):
            lists.keep_only(shape.frontier)
        for name in (f"tree {numbers[0]} level {depth}" for depth in count()):
            if not len(shape.frontier):
                break
            self._check_room(shape)
            wanted = np.ones((len(self.kinds), len(shape.frontier)), bool)
            if features < len(self.kinds):
                draw_attributes(keys, shape.frontier, features, shape.is_retried, wanted)
            has_more = ~shape.is_retried & (features < len(self.kinds))
            if name in self.ledger.done:
                wanted = self.ledger.done[name] == np.arange(len(self.kinds))[:, None]
            level = Level(shape.totals, wanted, self.problem.criterion, self.settings.min_samples_leaf, lightest)
            self.layout.before_level(lists, level)
            own, listed = self._evaluate(lists, level, targets)
            winners = self.layout.winners(own)
            splits = shape.splits(winners, listed)
            probe, right = self._probe(lists, splits, level, targets, len(roots) * rows)
            kept = shape.advance(winners, splits, right, has_more)
            if world.rank == 0 and name not in self.ledger.done:
                self.ledger.add({name: splits.attribute.copy})
            for index, piece in enumerate(lists if kept.any() else ()):
                held = self.layout.held()
                lists.put(index, split.partition_lists(piece, held, kept, probe, level.totals[:, 0], self.schedule))
            self.layout.after_level(kept)
            if world.rank == 0 and _log.isEnabledFor(logging.INFO):
                _log.info(f"tree {numbers[0] + 1}: {shape.nodes[0]:,} nodes, {len(shape.frontier):,} to split")
        trees = shape.trees(self.kinds, lambda lists, at: self.layout.values(lists, at % rows), self.layout.subsets)
        for tree in trees:
            world.note("nodes", len(tree.left))
        return [pruned(tree, self.kinds) for tree in trees] if self.settings.prune == "mdl" else trees

    def _check_room(self, shape: Shape) -> None:
        """For the nodes so far, those of a forest's other trees, and the frontier's segments."""
        room, width = self.layout.world.room, self.problem.width
        most = int(shape.nodes.max())
        nodes = most * (len(shape.nodes) * (200 + 32 * width) + (self.settings.trees or 0) * (60 + 24 * width))
        if nodes + len(self.kinds) * len(shape.frontier) * (120 + 24 * width) > room.bytes // (2 if room.budget else 1):
            raise InputError(
                f"a tree has grown to {most:,} nodes, and the model no longer fits in {room}; give "
                "--max-depth, a larger --min-samples-leaf, fewer trees or more memory"
            )

    def _evaluate(self, lists: Lists, level: Level, targets: Targets) -> tuple[Int64Table, Int64Table]:
        """This rank's best split of each node that it has one for, and the categories that go left in any."""
        attributes, (nodes, width), held = len(self.kinds), level.totals.shape, self.layout.held()
        best = Best(np.full((attributes, nodes), -np.inf), np.empty((attributes, nodes, 3), np.int64))
        numeric, named, listed = held[self.kinds[held] == 0], held[self.kinds[held] > 0], np.empty((0, 3), np.int64)
        summed = numeric if self.layout.is_spread else numeric[self.layout.has_missing[numeric]]
        before, missing = None, None
        if len(summed):
            sums = Sums.zeros(attributes, nodes, width)
            for piece in lists:
                scan.sum_lists(piece, summed, level, targets, sums, self.schedule)
            before, missing = self.layout.sums_before(sums, summed)
        for index, piece in enumerate(lists if len(numeric) else ()):
            scan.scan_lists(piece, numeric, level, targets, before, missing, best, self.schedule)
            if index + 1 < len(lists):
                before = before or Sums.zeros(attributes, nodes, width)
                scan.sum_lists(piece, numeric, level, targets, before, self.schedule)
        if len(named):
            parts = [categories.list_runs(piece, named, self.kinds, level, targets, self.schedule) for piece in lists]
            runs = self.layout.all_runs(parts[0] if len(parts) == 1 else categories.joined_runs(np.concatenate(parts)))
            best.found[named] = 0
            listed = runs[categories.search_subsets(runs, level, best.scores), :3]
        return best_splits(best), listed

    def _probe(
        self, lists: Lists, splits: Splits, level: Level, targets: Targets, rows: int
    ) -> tuple[Array, Int64Table]:
        words, is_category = -(-rows // 64), self.kinds > 0
        both: Int64s = np.zeros(words + level.totals.size, np.int64)
        probe, right = both[:words].view(np.uint64), both[words:].reshape(level.totals.shape)
        for piece in lists:
            split.mark_rows(piece, splits, is_category, targets, probe, right)
        self.layout.share_probe(both, words)
        return probe, right
