"""Trees that make few distinct tests, whose contributions are worked out for every outcome.

A symmetric tree of 64 leaves makes six tests, and so a row reads six numbers in place of a walk.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit.packing import F64, I32, I64, Packed
from gbdtlr_export.model.arrays import Array, offsets_of, owners_of
from gbdtlr_export.scoring.contributions.trees import (
    CUT,
    FEATURE,
    FIELDS,
    LOWEST_BIN,
    PLAYER,
    SET_WORDS,
    Trees,
)
from gbdtlr_export.scoring.program.weights import Addends

MOST_TESTS = 8
_MOST_CREDITS = 2**23  # of all the trees together; any further trees are walked


@dataclass(eq=False)
class SmallTrees(Packed):
    """Each tree's runs of `tests` and `players`, which are empty if the tree is to be walked.

    A test has the fields of a split. A row's *outcome* has bit `k` set if it goes left at test `k`.
    Each of the leaves' addends has an (outcomes, players) matrix in `credits`, from its start.
    """

    test_starts: I64
    tests: I32
    player_starts: I64
    players: I64
    credit_starts: I64
    credits: F64


def build_small_trees(trees: Trees, leaves: Addends) -> SmallTrees:
    """With `credits` still to be filled by walks.

    For those, the small trees' splits are changed in place: each reads the feature that has its
    test's number, and credits its player's number within the tree.
    """
    splits, sizes = trees.splits.reshape(-1, FIELDS), np.diff(trees.split_starts)
    chosen = np.flatnonzero(np.repeat(sizes < 2**MOST_TESTS, sizes))
    owners, fields = owners_of(trees.split_starts)[chosen], splits[chosen].T.astype(np.int64)
    keys = fields[FEATURE] << 33 | fields[LOWEST_BIN] << 32 | fields[CUT]
    test_numbers, test_firsts, tests = _number_within_trees(keys, owners, len(sizes))
    numbers, player_firsts, players = _number_within_trees(fields[PLAYER], owners, len(sizes))

    counts = np.where(tests <= MOST_TESTS, players << tests.clip(max=MOST_TESTS), 0)
    totals = np.cumsum(counts * np.bincount(leaves.groups, minlength=len(sizes)))
    is_small = (counts > 0) & (totals <= _MOST_CREDITS)
    credit_starts = offsets_of((counts * is_small)[leaves.groups])
    small = SmallTrees(
        offsets_of(tests * is_small),
        splits[chosen[test_firsts[is_small[owners[test_firsts]]]]],
        offsets_of(players * is_small),
        fields[PLAYER, player_firsts[is_small[owners[player_firsts]]]],
        credit_starts,
        np.zeros(credit_starts[-1]),
    )
    fields[FEATURE], fields[PLAYER], fields[[LOWEST_BIN, CUT, SET_WORDS]] = test_numbers, numbers, 0
    splits[chosen[is_small[owners]]] = fields.T[is_small[owners]]
    return small


def _number_within_trees(keys: Array, owners: Array, trees: int) -> tuple[Array, Array, Array]:
    """Each key's number among its tree's; where each such number is first; each tree's count."""
    pairs = owners * len(keys) + np.unique(keys, return_inverse=True)[1]
    _, firsts, numbers = np.unique(pairs, return_index=True, return_inverse=True)
    counts = np.bincount(owners[firsts], minlength=trees)
    return numbers - offsets_of(counts)[owners], firsts, counts
