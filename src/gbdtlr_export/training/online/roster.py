"""The ids of one term, known by their hashes: who has a weight, who waits for one, and who leaves.

An id waits after its first sighting, and gets a slot at its second. Waiting ids have a table of
their own, so values that never repeat take no slot. When the slots are full, the least used ids
leave and all counts of uses fade, so that an id that was once common cannot stay for ever.
"""

from typing import Any

import numpy as np
from numba import int64

from gbdtlr_export.jit import helper, kernel, reads, writes
from gbdtlr_export.model.arrays import Array

NO_ID = 0
"""The hash of a value that can have no weight of its own."""

WAITING_ROOM = 2**16
_WAYS = 8  # the entries of the waiting room that one id may take
_LEAVING_SHARE, _FADING = 1 / 16, 0.9


class Roster:
    """Starts with these ids in its first slots, and holds at most `cap` that are not `pinned`.

    Attributes
    ----------
    hashes, uses : (slots,)
        A slot's id, and its faded count of sightings.
    names
        By slot, what the model is to call each new id.
    waiting : (WAITING_ROOM,)
        The hashes of ids that were seen once.
    """

    def __init__(self, hashes: Array, uses: Array, pinned: Array, cap: int) -> None:
        spare = cap - int(np.count_nonzero(~pinned))
        self.hashes, self.uses, self._pinned = (
            np.pad(values, (0, max(spare, 0))) for values in (hashes, uses, pinned)
        )
        self.names: dict[int, Any] = {}
        self.waiting = np.zeros(WAITING_ROOM, np.uint64)
        self._leaving = max(1, int(cap * _LEAVING_SHARE))
        self._index = np.empty(2 ** (2 * len(self.hashes)).bit_length(), np.int32)
        self._free = np.arange(len(hashes), len(self.hashes))
        self._evict(max(-spare, 0))

    def sight(self, hashes: Array, counted: Array, names: Array) -> tuple[Array, Array]:
        """Each row's slot, and the waiting entry that it took or left; -1 where there is none."""
        slots, entries = np.full((2, len(hashes)), -1)
        start = 0
        while True:
            stop = _sight(
                hashes, counted, start, self._index, self.hashes, self.uses,
                self._free, self.waiting, slots, entries,
            )  # fmt: skip
            rows = start + np.flatnonzero((slots[start:stop] >= 0) & (entries[start:stop] >= 0))
            self.names.update(zip(slots[rows].tolist(), names[rows].tolist(), strict=True))
            self._free = self._free[len(rows) :]
            if (start := stop) == len(hashes):
                return slots, entries
            self.uses *= _FADING
            self._free = self._evict(self._leaving)

    def members(self) -> tuple[Array, Array]:
        """The slots of the first ids that stayed, and those of the new ones, oldest first."""
        new = np.fromiter(self.names, np.int64)
        return np.setdiff1d(np.flatnonzero(self.hashes != NO_ID), new), new

    def _evict(self, count: int) -> Array:
        """Drop so many of the least used ids, and return their slots."""
        loose = np.flatnonzero((self.hashes != NO_ID) & ~self._pinned)
        leaving = loose[np.lexsort((self.hashes[loose], self.uses[loose]))[:count]]
        self.hashes[leaving] = NO_ID
        for slot in leaving.tolist():
            self.names.pop(slot, None)
        _fill_index(self.hashes, self._index)
        return leaving


@helper
def _probe(index: Array, held: Array, wanted: Any) -> int:
    """Where a hash is in the index, or where it would go. The index is never half full."""
    at = np.int64(wanted >> np.uint64(24)) & (len(index) - 1)
    while index[at] >= 0 and held[index[at]] != wanted:
        at = (at + 1) & (len(index) - 1)
    return int(at)


@kernel(reads(np.uint64), writes(np.int32))
def _fill_index(held: Array, index: Array) -> None:
    for at in range(len(index)):
        index[at] = -1
    for slot in range(len(held)):
        if held[slot] != NO_ID:
            index[_probe(index, held, held[slot])] = slot


@kernel(
    reads(np.uint64), reads(np.bool_), int64, writes(np.int32), writes(np.uint64),
    writes(np.float64), reads(np.int64), writes(np.uint64), writes(np.int64), writes(np.int64),
)  # fmt: skip
def _sight(
    hashes: Array, counted: Array, start: int, index: Array, held: Array,
    uses: Array, free: Array, waiting: Array, slots: Array, entries: Array,
) -> int:  # fmt: skip
    """Go through the rows from `start`. Returns early, at a row whose id finds no free slot."""
    taken = 0
    for row in range(start, len(hashes)):
        wanted = hashes[row]
        if wanted == NO_ID:
            continue
        at = _probe(index, held, wanted)
        if index[at] < 0 and counted[row]:
            entry = _waiting_entry(waiting, wanted)
            if waiting[entry] != wanted:
                waiting[entry] = wanted
            elif taken == len(free):
                return row
            else:
                index[at], waiting[entry] = free[taken], NO_ID
                held[index[at]], uses[index[at]] = wanted, 1
                taken += 1
            entries[row] = entry
        slots[row] = index[at]
        if index[at] >= 0 and counted[row]:
            uses[index[at]] += 1
    return len(hashes)


@helper
def _waiting_entry(waiting: Array, wanted: Any) -> int:
    """The entry that holds this hash, else an empty one, else one whose id must make way."""
    entry = int(wanted >> np.uint64(40)) % len(waiting)
    first = entry - entry % _WAYS
    for other in range(first, first + _WAYS):
        if waiting[other] == wanted:
            return other
        if waiting[other] == NO_ID:
            entry = other
    return entry
