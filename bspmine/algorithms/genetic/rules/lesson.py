"""What every strategy starts from: a rank's rows as codes, and what all ranks agree on about them."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bspmine.algorithms.genetic.generations import Species
from bspmine.algorithms.genetic.kernels.coding import (
    VECTOR_ROWS,
    Bitmaps,
    ByteTable,
    Coding,
    build_code_bitmaps,
    choose_codes,
    code_rows,
)
from bspmine.algorithms.genetic.kernels.lists import FIRST_RULES, Vocabulary, breed_rules, judge_rules
from bspmine.algorithms.genetic.kernels.matching import TILE, count_matches, plan_matching
from bspmine.algorithms.genetic.settings import RuleSettings
from bspmine.algorithms.tabular.targets import is_trained_on, own_targets
from bspmine.data.tables.table import CHUNK_ROWS, Table
from bspmine.device.arrays import Array, Floats, FloatTable, Int32s, Int32Table, Int64s, Int64Table
from bspmine.errors import InputError
from bspmine.runtime import World, random_stream
from bspmine.runtime.room import Room
from costmodel.words import size

SAMPLE_ROWS = 8192


@dataclass
class Lesson:
    """`codes` and `labels` are of this rank's rows, and a label is -1 if its row is not trained on. `totals` are all
    training rows by class."""

    classes: list[str]
    codings: list[Coding]
    words: Vocabulary
    codes: ByteTable
    labels: Int32s
    totals: Int64s
    rules: int
    penalty: float

    @property
    def sizes(self) -> Int64s:
        """Each attribute's bitmaps."""
        return np.array([coding.codes + 1 for coding in self.codings])

    @property
    def species(self) -> Species:
        width = 2 * self.rules * self.words.conditions

        def first(dice: Int64s, count: int) -> Int64Table:
            return breed_rules(
                dice, np.empty((0, width), np.int64), np.tile([0, -1, FIRST_RULES], (count, 1)), self.words
            )

        return Species(width, first, lambda dice, parents, plans: breed_rules(dice, parents, plans, self.words))

    def taken(self, genomes: Int64Table, bitmaps: Bitmaps) -> Int32Table:
        return count_matches(plan_matching(genomes, self.rules, bitmaps.first), bitmaps)

    def fitness(self, genomes: Int64Table, taken: Array) -> Floats:
        return judge_rules(genomes, taken, self.totals, self.penalty)

    def own_rows(self, world: World, table: Table) -> Bitmaps:
        self.check_room(world, int(self.sizes.sum()), int(np.diff(table.bounds).max()))
        return build_code_bitmaps([self.codes], self.labels, self.sizes, len(self.classes))

    def all_rows(self, world: World, table: Table, bounds: list[int] | None = None) -> Bitmaps:
        """Of all attributes; or of those between this rank's `bounds`."""
        spans = [(0, len(self.codings))] if bounds is None else list(pairwise(bounds))
        self.check_room(world, max(int(self.sizes[low:high].sum()) for low, high in spans), table.rows)
        labels = world.allgather(self.labels, label="labels")
        if bounds is None:
            sizes, codes = self.sizes, world.allgather(self.codes.ravel(), label="codes")
        else:
            sizes, sent = self.sizes[slice(*spans[world.rank])], np.diff(bounds) * len(self.labels)
            codes, received = world.alltoall(self.codes.ravel(), sent, label="codes")
            world.note("codes", max(self.codes.size, sum(received)) - received[world.rank])
        blocks = [
            codes[len(sizes) * start : len(sizes) * stop].reshape(len(sizes), stop - start)
            for start, stop in pairwise(table.bounds)
        ]
        return build_code_bitmaps(blocks, labels, sizes, len(self.classes))

    def check_room(self, world: World, bitmaps: int, rows: int) -> None:
        if problem := why_no_room(world.room, len(self.classes), bitmaps, int(rows)):
            raise InputError(problem)


def why_no_room(room: Room, classes: int, bitmaps: int, rows: int) -> str | None:
    """A row has a bit in each bitmap, and takes an eighth more and some bytes while they are built."""
    free = min(room.bytes, room.device_bytes or room.bytes)
    if (needed := (rows + classes * VECTOR_ROWS) * (bitmaps + 32) * 9 // 64) <= free:
        return None
    return (
        f"a rank's bitmaps would take {size(needed)}, and it has {size(free)} for them; give fewer --bins, more "
        "memory, or more ranks under --strategy rows"
    )


def working_bytes(settings: RuleSettings, classes: int) -> int:
    """For each individual: its genome and its child's, its counts, and at the most what a plan takes for it."""
    return settings.rules_for(classes) * (settings.max_conditions * (80 + 32 * TILE) + 12 * classes + 48)


def lesson_of(world: World, table: Table, settings: RuleSettings) -> Lesson:
    classes, labels = own_targets(world, table, settings)
    if classes is None:
        name = table.columns[-1].name
        raise InputError(
            f"column {name!r} holds numbers, and rules predict classes; if they are, give --categorical for it"
        )
    if (needed := settings.population * working_bytes(settings, len(classes))) > world.room.bytes:
        raise InputError(
            f"a population of {settings.population:,} with {len(classes):,} classes may take {size(needed)}, too "
            f"much for {world.room}; give a smaller --population or --max-rules"
        )
    start, stop = table.own(world.rank)
    labels[~is_trained_on(settings, labels, start)] = -1
    totals = world.allreduce(np.bincount(labels + 1, minlength=len(classes) + 1)[1:], label="totals")
    sample = _sample(table, labels, start, settings.seed)
    world.note("sample", len(sample))
    are_ordered = [column.categories is None for column in table.attributes]
    codings, examples = choose_codes(world.allgather(sample, label="sample"), are_ordered, settings.bins)
    kinds = [(c.codes, c.is_ordered, (own == c.codes).any()) for c, own in zip(codings, examples, strict=True)]
    world.note("bitmaps", *(coding.codes + 1 for coding in codings if world.rank == 0))
    words = Vocabulary(np.array(kinds, np.int64), examples, settings.max_conditions)
    codes, penalty = code_rows(table.values[:-1], codings, start, stop), settings.penalty_for(int(totals.sum()))
    return Lesson(classes, codings, words, codes, labels, totals, settings.rules_for(len(classes)), penalty)


def _sample(table: Table, labels: Int32s, start: int, seed: int) -> FloatTable:
    """This rank's training rows, of one random row from each of `SAMPLE_ROWS` equal stretches."""
    edges = np.unique(np.arange(SAMPLE_ROWS + 1) * table.rows // SAMPLE_ROWS)
    rows = edges[:-1] + (random_stream(seed, "examples").random(len(edges) - 1) * np.diff(edges)).astype(np.int64)
    rows = rows[(start <= rows) & (rows < start + len(labels))]
    rows = rows[labels[rows - start] >= 0]
    sample = np.empty((len(rows), len(table.attributes)))
    for low, high in pairwise(np.unique([0, *np.flatnonzero(np.diff(rows // CHUNK_ROWS)) + 1, len(rows)])):
        for values, out in zip(table.values, sample.T, strict=False):
            out[low:high] = values.between(rows[low], rows[high - 1] + 1)[rows[low:high] - rows[low]]
    return sample
