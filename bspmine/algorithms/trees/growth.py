"""Grow a tree breadth first: every level is one pass to evaluate, a choice of winners, and one pass to split.

Every rank keeps the tree's shape. A `Layout` says which entries it has, and makes the exchanges that this calls for.
"""

import logging
from dataclasses import dataclass
from itertools import count

import numpy as np

from bspmine.algorithms.trees.kernels import categories, scan, split
from bspmine.algorithms.trees.kernels.arrays import SQUARED_ERROR, Best, Level, Splits, Sums, Targets
from bspmine.algorithms.trees.kernels.rows import draw_attributes
from bspmine.algorithms.trees.layouts import Layout
from bspmine.algorithms.trees.lists import Lists
from bspmine.algorithms.trees.schemes import Schedule
from bspmine.algorithms.trees.settings import Settings
from bspmine.algorithms.trees.shape import Shape
from bspmine.algorithms.trees.targets import Problem
from bspmine.algorithms.trees.tree import Tree, pruned
from bspmine.device.arrays import Array, Int32s, Int64s, Int64Table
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
    kinds: list[int]
    schedule: Schedule
    ledger: Ledger

    def grow(self, lists: Lists, weights: Int32s | None, features: int, number: int = 0) -> Tree:
        """`lists` have the rows of some weight, and are used up. Each node draws so many `features`."""
        world, gpu, key = self.layout.world, self.layout.world.gpu, stream_key(self.settings.seed, "attributes", number)
        targets = self.problem.targets(weights)
        targets = Targets(*gpu.put(*targets)) if gpu else targets
        root = self.problem.totals(weights)
        shape = Shape(root, self.settings, self.problem.criterion == SQUARED_ERROR)
        lightest = float(self.settings.min_weight_fraction_leaf) * self.problem.weight_of(root)
        for name in (f"tree {number} level {depth}" for depth in count()):
            if not len(shape.frontier):
                break
            self._check_room(shape)
            wanted = np.ones((len(self.kinds), len(shape.frontier)), bool)
            if features < len(self.kinds):
                draw_attributes(key, shape.frontier, features, wanted.reshape(-1))
                wanted[:, shape.is_retried] = True
            has_more = wanted.sum(axis=0) < len(wanted)
            if name in self.ledger.done:
                wanted = self.ledger.done[name] == np.arange(len(self.kinds))[:, None]
            level = Level(shape.totals, wanted, self.problem.criterion, self.settings.min_samples_leaf, lightest)
            self.layout.before_level(lists, level)
            own, listed = self._evaluate(lists, level, targets)
            winners = self.layout.winners(own)
            splits = shape.splits(winners, listed)
            probe, right = self._probe(lists, splits, level, targets)
            kept = shape.advance(winners, splits, right, has_more)
            if world.rank == 0 and name not in self.ledger.done:
                self.ledger.add({name: splits.attribute.copy})
            for index, piece in enumerate(lists if kept.any() else ()):
                held = self.layout.held()
                lists.put(index, split.partition_lists(piece, held, kept, probe, level.totals[:, 0], self.schedule))
            self.layout.after_level(kept)
            if world.rank == 0 and _log.isEnabledFor(logging.INFO):
                _log.info(f"tree {number + 1}: {shape.nodes:,} nodes, {len(shape.frontier):,} to split")
        tree = shape.tree(self.kinds, self.layout.values, self.layout.subsets)
        world.note("nodes", len(tree.left))
        return pruned(tree, self.kinds) if self.settings.prune == "mdl" else tree

    def _check_room(self, shape: Shape) -> None:
        """For the nodes so far, those of a forest's other trees, and the frontier's segments."""
        room, width = self.layout.world.room, self.problem.width
        nodes = shape.nodes * (200 + 32 * width + (self.settings.trees or 0) * (60 + 24 * width))
        if nodes + len(self.kinds) * len(shape.frontier) * (120 + 24 * width) > room.bytes // (2 if room.budget else 1):
            raise InputError(
                f"a tree has grown to {shape.nodes:,} nodes, and the model no longer fits in {room}; give "
                "--max-depth, a larger --min-samples-leaf, fewer trees or more memory"
            )

    def _evaluate(self, lists: Lists, level: Level, targets: Targets) -> tuple[Int64Table, Int64Table]:
        """This rank's best split of each node that it has one for, and the categories that go left in any."""
        attributes, (nodes, width), held = len(self.kinds), level.totals.shape, self.layout.held()
        best = Best(np.full((attributes, nodes), -np.inf), np.zeros((attributes, nodes, 3), np.int64))
        numeric, listed = [j for j in held if not self.kinds[j]], np.empty((0, 3), np.int64)
        summed = [j for j in numeric if self.layout.is_spread or self.layout.has_missing[j]]
        before, missing = None, None
        if summed:
            sums = Sums.zeros(attributes, nodes, width)
            for piece in lists:
                scan.sum_lists(piece, summed, level, targets, sums, self.schedule)
            before, missing = self.layout.sums_before(sums, summed)
        for index, piece in enumerate(lists if numeric else ()):
            scan.scan_lists(piece, numeric, level, targets, before, missing, best, self.schedule)
            if index + 1 < len(lists):
                before = before or Sums.zeros(attributes, nodes, width)
                scan.sum_lists(piece, numeric, level, targets, before, self.schedule)
        if named := [j for j in held if self.kinds[j]]:
            parts = [categories.list_runs(piece, named, self.kinds, level, targets, self.schedule) for piece in lists]
            runs = self.layout.all_runs(parts[0] if len(parts) == 1 else categories.joined_runs(np.concatenate(parts)))
            listed = runs[categories.search_subsets(runs, level, best.scores), :3]
        chosen = best.scores.argmax(axis=0)
        found = np.flatnonzero(best.scores[chosen, np.arange(nodes)] > -np.inf)
        where = chosen[found], found
        return np.column_stack([found, best.scores[where].view(np.int64), chosen[found], best.found[where]]), listed

    def _probe(self, lists: Lists, splits: Splits, level: Level, targets: Targets) -> tuple[Array, Int64Table]:
        words, is_category = -(-len(self.problem.values) // 64), np.array(self.kinds) > 0
        both: Int64s = np.zeros(words + level.totals.size, np.int64)
        probe, right = both[:words].view(np.uint64), both[words:].reshape(level.totals.shape)
        for piece in lists:
            split.mark_rows(piece, splits, is_category, targets, probe, right)
        self.layout.share_probe(both, words)
        return probe, right
