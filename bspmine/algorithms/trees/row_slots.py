"""Keep targets, weights and the probe with the list entries, so that no rank holds anything for every row.

A rank *owns* the rows that it has read, and *holds* the entries that the sort has given it. Each held entry gets a
*slot*, a number that takes the place of its row. The kernels then find targets, weights and the probe's bits by slot.

As in ScalParC (Joshi, Karypis and Kumar), a row's owner learns from the winning list where the row goes, and tells the
ranks that hold the row's other entries. Entries never move after the sort, so here those ranks ask only once. Slots are
numbered owner by owner, and an owner keeps the rows that each holder has asked for. From then on an exchange needs no
row numbers, and a level sends one bit each way for an entry.
"""

from dataclasses import replace

import numpy as np

from bspmine.algorithms.trees.kernels.slots import BYTE_SLOTS, answer_marks, answer_values, number_slots
from bspmine.algorithms.trees.sorting import SortedShare
from bspmine.algorithms.trees.training_data import TreeTrainingData
from bspmine.backend.arrays import Array, Int32s, Int64s, Words
from bspmine.data.tables.table import MAX_ROWS, ColumnValues, Table, ValueStore
from bspmine.errors import InputError
from bspmine.runtime import World


def check_slots_fit(n_slots: int) -> None:
    """Refuse more slots on a rank than the numbers in its entries can tell apart."""
    if n_slots > MAX_ROWS:
        raise InputError(f"a rank would hold {n_slots:,} values, which is over {MAX_ROWS:,}; give more ranks")


class RowSlots:
    """The slots of a rank's entries. The constructor numbers them in the sorted lists, and fetches their targets.

    `own` has the targets and weights of the rows that this rank owns.

    Attributes
    ----------
    n_slots
        The number of slots. Each owner's are filled up to whole bytes of the probe.
    training
        The targets and the fractional weights by slot. Two classes are in the entries already, and are left out.
    positions, sorted_rows
        This rank's range of each whole sorted list, and the row that the sort put at each of those positions.
    """

    def __init__(self, world: World, table: Table, share: SortedShare, own: TreeTrainingData) -> None:
        self._world = world
        self._n_own_rows = len(own.targets)
        self._slots_by_owner = -(-share.entries_by_owner // BYTE_SLOTS) * BYTE_SLOTS
        self.n_slots = int(self._slots_by_owner.sum())
        check_slots_fit(self.n_slots)
        self.positions = share.positions
        self.sorted_rows = [ColumnValues() for _ in share.positions]

        requests = self._number(share, table)
        self._wanted, lengths = world.alltoall(requests, self._slots_by_owner, label="requests")
        del requests
        self._slots_by_holder: Int64s = np.array(lengths)

        targets = own.targets[:0] if own.has_class_bits else self.fetch(own.targets)
        real_weights = None if own.real_weights is None else self.fetch(own.real_weights)
        self.training = replace(own, targets=targets, weights=None, real_weights=real_weights)

    def _number(self, share: SortedShare, table: Table) -> Int32s:
        """Give each entry a slot, and return the slots' rows as their owners count them."""
        lists = share.lists
        bounds = np.array(table.bounds)
        next_slot = np.cumsum(self._slots_by_owner) - self._slots_by_owner
        requests = np.zeros(self.n_slots, np.int32)  # A slot that only fills a byte asks for its owner's first row.
        next_position = [positions.start for positions in share.positions]
        store = ValueStore(self._world.budget)
        for block in lists.blocks:
            for index, piece in enumerate(lists.pieces(block)):
                rows = number_slots(piece.entries, bounds, next_slot, requests)
                lists.replace_piece(block, index, piece)
                for j, list_rows in enumerate(np.split(rows, piece.end[:-1, 0]), block.start):
                    self.sorted_rows[j].add(next_position[j], store.keep(list_rows))
                    next_position[j] += len(list_rows)
        return requests

    def fetch(self, own_values: Array) -> Array:
        """Return a value for each slot, given one for each row that this rank owns, by the exchange "slot values"."""
        answers = answer_values(own_values, self._wanted)
        values, _ = self._world.alltoall(answers, self._slots_by_holder, label="slot values")
        return values

    def complete_probe(self, probe: Words) -> None:
        """Set the bit of every slot whose row any rank has marked, by the exchanges "marks" and "answers"."""
        local_marks = probe.view(np.uint8)[: self.n_slots // BYTE_SLOTS]
        marks, _ = self._world.alltoall(local_marks, self._slots_by_owner // BYTE_SLOTS, label="marks")
        answer_marks(marks, self._wanted, self._n_own_rows)
        self._world.alltoall(marks, self._slots_by_holder // BYTE_SLOTS, label="answers", out=local_marks)
