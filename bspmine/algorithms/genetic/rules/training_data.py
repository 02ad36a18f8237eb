"""Prepare a table for rule learning. Every strategy begins with this.

The ranks agree on the classes and their sizes (superstep "totals"), and gather a sample of the rows (supersteps
"sample"). The sample decides the *codes* of every attribute: up to 63 ranges or categories, and one more for a missing
value. Each rank chooses those of some attributes, and tells the others (supersteps "codings"). A condition of a rule is
a set of one attribute's codes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from bspmine.algorithms.genetic.blocks import even_block
from bspmine.algorithms.genetic.generations import GeneticOperators
from bspmine.algorithms.genetic.kernels.bitmaps import LEFT_OUT, WORD_BYTES, CodeBitmaps
from bspmine.algorithms.genetic.kernels.coding import MOST_CODES, AttributeCoding, ByteTable, choose_codes
from bspmine.algorithms.genetic.kernels.conditions import CONDITION_WORDS
from bspmine.algorithms.genetic.kernels.matching import count_matches
from bspmine.algorithms.genetic.kernels.planning import plan_matching
from bspmine.algorithms.genetic.kernels.rule_fitness import judge_rules
from bspmine.algorithms.genetic.kernels.rule_lists import INITIAL_RULES, RuleSpace, breed_rules
from bspmine.algorithms.genetic.kernels.selection import NO_FATHER
from bspmine.algorithms.genetic.rules.footprint import (
    SAMPLE_ATTRIBUTES,
    SAMPLE_ROWS,
    RuleBlockSizes,
    RuleJobShape,
    block_sizes_for,
    check_labels_and_sample_fit,
)
from bspmine.algorithms.genetic.rules.spilled import SpilledBitmaps
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.tabular.targets import is_trained_on, local_targets
from bspmine.backend.arrays import Floats, FloatTable, Int32s, Int32Table, Int64s, Int64Table
from bspmine.data.tables.sparse_budget import check_expansion_fits
from bspmine.data.tables.table import CHUNK_ROWS, ColumnValues, Table
from bspmine.errors import InputError
from bspmine.runtime import World, random_stream

MatchCounter = Callable[[Int64Table], Int32Table]
"""A function that returns `RuleTrainingData.count_matches` for some lists over *all* training rows."""


@dataclass
class RuleTrainingData:
    """What a rank needs to breed and score lists of rules, apart from the bitmaps of its strategy.

    Attributes
    ----------
    classes, class_sizes
        The names of the classes, and all ranks' training rows of each.
    labels
        The class of each of this rank's rows, or `LEFT_OUT` for a row that is not trained on.
    codings
        Each attribute's codes.
    space
        What new rules are made from.
    n_rules, penalty
        The most rules in a list, and the fitness that each condition costs.
    block_sizes
        How the work is cut so that it fits the memory budget.
    """

    classes: list[str]
    class_sizes: Int64s
    labels: Int32s
    codings: list[AttributeCoding]
    space: RuleSpace
    n_rules: int
    penalty: float
    block_sizes: RuleBlockSizes

    @property
    def n_bitmaps(self) -> Int64s:
        """Each attribute's number of bitmaps."""
        return _bitmaps_per_attribute(self.codings)

    @property
    def n_words(self) -> int:
        """The words of a genome."""
        return self.n_rules * self.space.max_conditions * CONDITION_WORDS

    @property
    def operators(self) -> GeneticOperators:
        """The operators that create, cross and mutate lists of rules."""
        return GeneticOperators(self.n_words, self._create_lists, partial(breed_rules, space=self.space))

    def _create_lists(self, rng: Int64s, n_lists: int) -> Int64Table:
        no_parents = np.empty((0, self.n_words), np.int64)
        matings = np.tile([0, NO_FATHER, INITIAL_RULES], (n_lists, 1))
        return breed_rules(rng, no_parents, matings, self.space)

    def count_matches(self, genomes: Int64Table, bitmaps: CodeBitmaps | SpilledBitmaps) -> Int32Table:
        """Count the bitmaps' rows of each class that meet a rule or an earlier one, as (lists, rules * classes)."""
        plan = plan_matching(genomes, self.n_rules, bitmaps.first_bitmaps)
        if isinstance(bitmaps, SpilledBitmaps):
            return bitmaps.count_matches(plan)
        return count_matches(plan, bitmaps)

    def score(self, genomes: Int64Table, count: MatchCounter) -> Floats:
        """Return the lists' fitness. `count` is called once, or once for each batch if they would not all fit."""
        batch_size = self.block_sizes.lists_per_batch
        if len(genomes) <= batch_size:
            return judge_rules(genomes, count(genomes), self.class_sizes, self.penalty)
        starts = range(0, len(genomes), batch_size)
        return np.concatenate([self.score(genomes[start : start + batch_size], count) for start in starts])


def prepare_training_data(world: World, table: Table, settings: RuleListSettings, strategy: str) -> RuleTrainingData:
    """Agree with all ranks on the classes, the codes, and the blocks in which this strategy is to work."""
    check_expansion_fits(table, 1, world.size, world.budget)  # A value's code is one byte.
    check_labels_and_sample_fit(world.budget, table.rows, most_local_rows(table), len(table.attributes))
    classes, labels = local_targets(world, table, settings)
    if classes is None:
        name = table.columns[-1].name
        raise InputError(
            f"column {name!r} holds numbers, and rules predict classes; if they are, give --categorical for it"
        )
    first_row, _ = table.local_range(world.rank)
    local_class_sizes = _leave_out_untrained(settings, table, labels, first_row, len(classes))
    class_sizes = world.allreduce(local_class_sizes, label="totals")
    codings, space = _choose_codes(world, table, settings, _sample_rows(table, labels, first_row, settings.seed))

    n_bitmaps = _bitmaps_per_attribute(codings)
    shape = RuleJobShape.of(strategy, world.size, table.rows, most_local_rows(table), len(classes), n_bitmaps)
    block_sizes = block_sizes_for(world.budget, settings, shape)
    world.note("bitmaps", *(n_bitmaps.tolist() if world.rank == 0 else ()))
    world.note("blocks", block_sizes.lists_per_batch)

    n_rules = settings.n_rules_for(len(classes))
    penalty = settings.penalty_for(int(class_sizes.sum()))
    return RuleTrainingData(classes, class_sizes, labels, codings, space, n_rules, penalty, block_sizes)


def most_local_rows(table: Table) -> int:
    """Return the rows of the rank that has most."""
    return int(np.diff(table.bounds).max())


def _bitmaps_per_attribute(codings: list[AttributeCoding]) -> Int64s:
    """Count a bitmap for each code, including that of a missing value."""
    return np.array([coding.n_codes + 1 for coding in codings])


def _leave_out_untrained(
    settings: RuleListSettings, table: Table, labels: Int32s, first_row: int, n_classes: int
) -> Int64s:
    """Label the rows that are not trained on as `LEFT_OUT`, and count the others by class."""
    counts = np.zeros(n_classes + 1, np.int64)
    for start in range(0, len(labels), CHUNK_ROWS):
        chunk = labels[start : start + CHUNK_ROWS]
        chunk[~is_trained_on(settings, table, chunk, first_row + start)] = LEFT_OUT
        counts += np.bincount(chunk + 1, minlength=n_classes + 1)
    return counts[1:]


def _sample_rows(table: Table, labels: Int32s, first_row: int, seed: int) -> Int64s:
    """Draw one row from each of `SAMPLE_ROWS` equal ranges. Return this rank's training rows among them."""
    n_ranges = min(SAMPLE_ROWS, table.rows)
    bounds = np.arange(n_ranges + 1) * table.rows // n_ranges
    lengths = np.diff(bounds)
    offsets = random_stream(seed, "examples").random(len(lengths)) * lengths
    drawn = bounds[:-1] + offsets.astype(np.int64)
    local = drawn[(first_row <= drawn) & (drawn < first_row + len(labels))]
    return local[labels[local - first_row] != LEFT_OUT]


def _choose_codes(
    world: World, table: Table, settings: RuleListSettings, sample_rows: Int64s
) -> tuple[list[AttributeCoding], RuleSpace]:
    """Gather all ranks' sampled rows, for a block of attributes at a time, and choose each attribute's codes."""
    attributes = table.attributes
    codings: list[AttributeCoding] = []
    examples = np.empty((0, 0), np.uint8)
    for start in range(0, len(attributes), SAMPLE_ATTRIBUTES):
        block = slice(start, min(start + SAMPLE_ATTRIBUTES, len(attributes)))
        sample = world.allgather(_values_at(table.values[block], sample_rows), label="sample")
        are_ordered = [column.categories is None for column in attributes[block]]
        block_codings, block_examples = _choose_together(world, sample, are_ordered, settings.bins)
        if start == 0:
            examples = np.empty((len(attributes), block_examples.shape[1]), np.uint8)
        codings += block_codings
        examples[block] = block_examples

    attribute_table = np.empty((len(codings), 3), np.int64)
    for number, coding in enumerate(codings):
        has_missing = (examples[number] == coding.n_codes).any()
        attribute_table[number] = coding.n_codes, coding.is_ordered, has_missing
    return codings, RuleSpace(attribute_table, examples, settings.max_conditions)


def _choose_together(
    world: World, sample: FloatTable, are_ordered: list[bool], n_bins: int
) -> tuple[list[AttributeCoding], ByteTable]:
    """Return what `choose_codes` would, with the attributes divided among the ranks.

    An attribute travels as a record of words: its number of levels, space for those, and the bytes of the sample's
    codes. A rank leaves zeros in the records of the other ranks' attributes, so the sum has them all.
    """
    own = even_block(len(are_ordered), world.rank, world.size)
    own_codings, own_examples = choose_codes(sample[:, own], are_ordered[own], n_bins)
    n_examples = own_examples.shape[1]
    records = np.zeros((len(are_ordered), MOST_CODES + -(-n_examples // WORD_BYTES)), np.int64)
    n_levels = records[:, 0]
    levels = records[:, 1:MOST_CODES].view(np.float64)
    examples = records[:, MOST_CODES:].view(np.uint8)[:, :n_examples]

    examples[own] = own_examples
    for attribute, coding in enumerate(own_codings, own.start):
        n_levels[attribute] = len(coding.levels)
        levels[attribute, : len(coding.levels)] = coding.levels
    world.allreduce(records, label="codings", out=records)

    codings = []
    for attribute, is_ordered in enumerate(are_ordered):
        codings.append(AttributeCoding(levels[attribute, : n_levels[attribute]].copy(), is_ordered))
    return codings, examples


def _values_at(columns: list[ColumnValues], rows: Int64s) -> FloatTable:
    """Return these ascending rows of the columns, as (rows, columns). The columns are read a chunk at a time."""
    sample = np.empty((len(rows), len(columns)))
    chunk_starts = np.flatnonzero(np.diff(rows // CHUNK_ROWS)) + 1
    for start, stop in pairwise(np.unique([0, *chunk_starts, len(rows)])):
        chunk_rows = rows[start:stop]
        for column, out in zip(columns, sample.T, strict=True):
            values = column.between(chunk_rows[0], chunk_rows[-1] + 1)
            out[start:stop] = values[chunk_rows - chunk_rows[0]]
    return sample
