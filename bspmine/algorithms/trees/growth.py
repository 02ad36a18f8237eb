"""The steps by which SPRINT (Shafer, Agrawal and Mehta) grows trees breadth first.

Every attribute is a sorted *list* of the rows. For each level of the tree, one pass over the lists finds every node's
best split. The winning lists then set the *probe*, a bit for each row that goes right, and a second pass splits all
lists by it. Each strategy's loop puts its exchanges between these steps.

The *frontier* is the nodes that are to be split next. A list has an *entry* for each row, and a node's part of a list
is a *segment*. A node's *sums* are its rows and its classes' weights, or its weight and its target. Floats are added up
in a *frame*, a fixed-point format of each node's own, so that their order does not matter. The lists are grouped into
*blocks*, which a memory limit may cut into *pieces*.
"""

import logging
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from bspmine.algorithms.trees import limits
from bspmine.algorithms.trees.assembly import assemble_trees, entries_around_thresholds, look_up_cells
from bspmine.algorithms.trees.attribute_lists import AttributeLists
from bspmine.algorithms.trees.frontier import GrowingTrees
from bspmine.algorithms.trees.job import TreeJob
from bspmine.algorithms.trees.kernels.arrays import LOW_HALF, N_ROWS, FlagTable, RowLookup, TreeLevel
from bspmine.algorithms.trees.kernels.sampling import draw_attributes
from bspmine.algorithms.trees.kernels.split import mark_rows, partition_lists
from bspmine.algorithms.trees.node_sums import ExactSumming, FramedSumming, MarkedLevel, NodeSumming, probe_words
from bspmine.algorithms.trees.pruning import cut_below, prune_by_cost_complexity, prune_by_mdl
from bspmine.algorithms.trees.row_lookup import TreeRows
from bspmine.algorithms.trees.search import SplitSearch
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Floats, Int64s, Int64Table, Words
from bspmine.data.tables.table import ColumnValues
from bspmine.runtime import World
from bspmine.runtime.randomness import stream_key
from bspmine.runtime.task_checkpoints import TaskCheckpoint

_log = logging.getLogger("bspmine")


class TreeGrower:
    """One rank's part in growing some trees at once.

    While it `is_growing`, call `begin_level`, one of the methods of `search`, `mark_rows` and `split`. Then `finish`.

    Parameters
    ----------
    job
        The settings and the training data, which all trees share.
    world
        The ranks that grow these trees together. If floats are added up, the constructor and `split` exchange the new
        nodes' sums over it. No other step makes an exchange of its own.
    lists
        This rank's part of the rows that have some weight, with a root for each tree. They are partitioned in place.
    tree_numbers, rows
        The trees' numbers in the job, and their rows' targets and weights.
    n_features
        The number of attributes that each node draws.
    level_checkpoint
        It keeps the attribute that won at each node. A level that it has is grown again from just those, which gives
        the same splits on any number of ranks.
    """

    def __init__(
        self,
        job: TreeJob,
        world: World,
        lists: AttributeLists,
        tree_numbers: Sequence[int],
        rows: TreeRows,
        n_features: int,
        level_checkpoint: TaskCheckpoint,
    ) -> None:
        self._job = job
        self._lists = lists
        self._first_tree = tree_numbers[0]
        self._n_features = n_features
        self._level_checkpoint = level_checkpoint
        self._n_row_numbers = rows.n_numbers
        self._depth = 0
        self._tree_keys = np.array([stream_key(job.settings.seed, "attributes", number) for number in tree_numbers])

        # The kernels find a row's target and weight in the `lookup`.
        lookup = rows.lookup
        if world.gpu:
            lookup = RowLookup(*world.gpu.put(*lookup))
        self.search = SplitSearch(lists, job.n_categories, job.penalties, lookup, job.schedule, world.budget)
        self._summing: NodeSumming
        if job.training.needs_frames:
            self._summing = FramedSumming(world, job.training, lookup, lists, is_bagged=job.settings.is_forest)
        else:
            self._summing = ExactSumming(job.training, lookup)

        roots = self._summing.roots(rows)
        self._min_weight = float(job.settings.min_weight_fraction_leaf) * self._summing.weight_of(roots)
        self._trees = GrowingTrees(roots, job.settings, job.training.criterion)
        # A root that is a leaf already needs no entries.
        if 0 < len(self._trees.frontier) < len(tree_numbers):
            lists.keep_only(self._trees.frontier)

    @property
    def is_growing(self) -> bool:
        """Whether any node is left to split."""
        return len(self._trees.frontier) > 0

    @property
    def _level_name(self) -> str:
        """The key of the current level in the checkpoint."""
        return f"{self._job.checkpoint_name(self._first_tree)} level {self._depth}"

    def begin_level(self, extra_segment_bytes: int = 0) -> TreeLevel:
        """Return the nodes to split next. The caller may keep `extra_segment_bytes` for each list and node."""
        job = self._job
        self._check_memory(extra_segment_bytes)
        nodes = self._trees.frontier_sums
        level = TreeLevel(
            totals=nodes.totals,
            is_searched=self._attributes_to_search(),
            frames=self._summing.frames(nodes, self._min_weight),
            criterion=job.training.criterion,
            min_rows=job.settings.min_samples_leaf,
            class_factors=self._summing.class_factors,
        )
        job.world.note("frontier", len(level.totals))
        job.world.note("open rows", int(level.node_rows.sum()))
        return level

    def _attributes_to_search(self) -> FlagTable:
        """Return, by list and node, whether the node may be split by the list."""
        n_attributes = self._job.n_attributes
        saved_winners = self._level_checkpoint.done.get(self._level_name)
        if saved_winners is not None:
            return saved_winners == np.arange(n_attributes)[:, None]
        trees = self._trees
        is_searched = np.ones((n_attributes, len(trees.frontier)), bool)
        if self._n_features < n_attributes:
            draw_attributes(self._tree_keys, trees.frontier, self._n_features, trees.is_retried, is_searched)
        return is_searched

    def mark_rows(self, winners: Int64Table, left_runs: Int64Table) -> MarkedLevel:
        """Set the probe from this rank's entries of the winning lists, and add up the rows that go right.

        `left_runs` has the categories that go left in those lists, as `LevelCandidates` does.
        """
        lists = self._lists
        splits = self._trees.splits_of(winners, left_runs)
        totals = self._trees.frontier_sums.totals
        n_words = probe_words(self._n_row_numbers)
        probe_and_sums = np.zeros(n_words + totals.size, np.int64)
        probe = probe_and_sums[:n_words].view(np.uint64)
        right_sums = probe_and_sums[n_words:].reshape(totals.shape)
        for block in lists.blocks:
            block_splits = splits._replace(attribute=lists.in_block(splits.attribute, block))
            is_categorical = self._job.n_categories[block] > 0
            for piece in lists.pieces(block):
                mark_rows(piece, block_splits, is_categorical, self._summing.marking_lookup, probe, right_sums)
        return MarkedLevel(winners, splits, probe, right_sums, probe_and_sums)

    def split(self, marked: MarkedLevel, complete_probe: Callable[[Words], None] | None = None) -> FlagTable:
        """Add the level's children to the trees, and partition the lists among them.

        `marked` must have all ranks' sums, and the probe for all rows that this rank has entries of. Otherwise
        `complete_probe` adds the other ranks' bits, and is called only if a next level needs the lists. The result says
        for each node whether its left and its right side are in that level.
        """
        trees = self._trees
        parents = trees.frontier_sums
        is_made = trees.sides_made(marked.splits, may_retry=self._n_features < self._job.n_attributes)
        is_kept = trees.advance(marked.winners, marked.splits, is_made, self._summing.sides(parents, marked, is_made))

        is_first_rank = self._job.world.rank == 0
        if is_first_rank and self._level_name not in self._level_checkpoint.done:
            self._level_checkpoint.add({self._level_name: marked.splits.attribute.copy})
        if self.is_growing:
            if complete_probe:
                complete_probe(marked.probe)
            self._partition(is_kept, marked.probe, parents.totals[:, N_ROWS])
        self._depth += 1
        if is_first_rank and _log.isEnabledFor(logging.INFO):
            _log.info(f"tree {self._first_tree + 1}: {trees.n_nodes[0]:,} nodes, {len(trees.frontier):,} to split")
        return is_kept

    def _partition(self, is_kept: FlagTable, probe: Words, node_rows: Int64s) -> None:
        """Divide every segment between its node's children by the probe, and drop the children that are not kept."""
        lists = self._lists
        node_rows = np.minimum(node_rows, lists.longest)  # A rank that shares a node needs no buffer for all its rows.
        for block in lists.blocks:
            held = lists.held_in(block)
            for index, piece in enumerate(lists.pieces(block)):
                children = partition_lists(piece, held, is_kept, probe, node_rows, self._job.schedule)
                lists.replace_piece(block, index, children)

    def threshold_entries(self) -> tuple[Int64s, Int64s]:
        """Return the attributes and the entries on either side of every threshold, in the order that `finish` takes."""
        self._check_memory()
        return entries_around_thresholds(self._trees, self._job.n_categories)

    def threshold_values(self, columns: Mapping[int, ColumnValues], local_rows: range) -> Floats:
        """Return the values on either side of every threshold, with 0 for those outside these rows and columns."""
        attributes, entries = self.threshold_entries()
        rows = ((entries & LOW_HALF) >> 1) % self._job.table.rows
        return look_up_cells(attributes, rows, columns, dict.fromkeys(columns, local_rows))

    def left_categories(self) -> Int64s:
        """Return the categories that go left in the splits that this rank has searched, as a word for each."""
        return np.concatenate(self._trees.left_categories)

    def finish(self, threshold_values: Floats, left_categories: Int64s) -> list[Tree]:
        """Return the trees, given the threshold values and the left categories of all ranks together."""
        job = self._job
        trees = assemble_trees(self._trees, job.n_categories, threshold_values, left_categories)
        return [self._pruned(tree, index) for index, tree in enumerate(trees)]

    def _pruned(self, tree: Tree, index: int) -> Tree:
        """Return one of the trees without the splits that the settings drop."""
        job = self._job
        if self._trees.best_first:
            is_split = self._trees.best_first.is_split(index)[: len(tree.left)]
            tree = cut_below(tree, ~is_split)
        if job.settings.ccp_alpha:
            tree = prune_by_cost_complexity(tree, job.training.criterion, job.settings.ccp_alpha)
        if job.settings.prune == "mdl":
            tree = prune_by_mdl(tree, job.n_categories)
        return tree

    def _check_memory(self, extra_segment_bytes: int = 0) -> None:
        """Refuse to go on if the trees and their frontier outgrow the memory that the job has for them."""
        job = self._job
        trees = self._trees
        sums = limits.SumKind(job.training.width, job.training.needs_frames, job.training.class_factors is not None)
        node_bytes = limits.frontier_node_bytes(sums, self._lists.tiling, job.n_attributes, extra_segment_bytes)
        size = limits.GrowingSize(
            n_trees=trees.n_trees,
            tree_nodes=int(trees.n_nodes.max()),
            n_left_categories=trees.n_left_categories,
            frontier_nodes=len(trees.frontier),
            width=trees.frontier_sums.totals.shape[1],
        )
        limits.check_model(size, job.settings, node_bytes, job.model_allowance, job.world.budget)
