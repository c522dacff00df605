"""The compiled part of `packed_trials`: list the trials that rows can reach, and pack them tight.

A *trial* is one value to be tried at one split, by a row that reaches that split. A column's
candidate values are of two sorts. *Plain* ones are ordered numbers, so a set of them is a range of
indices. *Special* ones (missing values and categories) have no order, so a set of them is a bitset.

The bitsets are stored end to end in arrays of 64-bit words:

    every     by column: all its special values
    allowed   by column: those that the row being built may still take
    left      by split: those that go left
    reach     by split: those that can arrive there
    wanted    by split: those still to be tried there
"""

import numpy as np

from gbdtlr_export.jit import helper, kernel, reads, writes
from gbdtlr_export.jit.memory import lowest_bit
from gbdtlr_export.model.arrays import Array

# The fields of a split's record. Plain values below index CUT go left, and those in LOW:HIGH can
# arrive. ON and ABOVE are the plain values still to try on each side, or -1. Its bitsets start at
# word BITS. OPEN counts the trials left in its subtree.
COLUMN, CUT, BITS, LEFT, RIGHT, PARENT, LOW, HIGH, ON, ABOVE, OPEN = range(SPLIT_FIELDS := 11)
# The fields of a column's record. It has PLAIN plain values, and bitsets of WORDS words that start
# at word START. The row being built may still take plain values FROM:TO and the words FIRST:END.
PLAIN, WORDS, START, FROM, TO, FIRST, END = range(COLUMN_FIELDS := 7)

_NONE, _ONE = np.uint64(0), np.uint64(1)
_RECORDS, _WORDS, _FIXED_WORDS = writes(np.int64, 2), writes(np.uint64), reads(np.uint64)


@helper
def _side(word: np.uint64, is_left: bool) -> np.uint64:
    return word if is_left else ~word


@helper
def _narrowed(low: int, high: int, cut: int, is_left: bool) -> tuple[int, int]:
    return (low, min(high, cut)) if is_left else (max(low, cut), high)


@helper
def _count_trials(splits: Array, split: int, change: int) -> None:
    while split >= 0:
        splits[split, OPEN] += change
        split = splits[split, PARENT]


@helper
def _inherit(
    splits: Array, columns: Array, every: Array, left: Array, reach: Array, at: int
) -> None:
    """The values that reach a split are those that the last split on its column let through."""
    column, bits = splits[at, COLUMN], splits[at, BITS]
    child, above = at, splits[at, PARENT]
    while above >= 0 and splits[above, COLUMN] != column:
        child, above = above, splits[above, PARENT]
    if above < 0:
        splits[at, HIGH] = columns[column, PLAIN]
        for word in range(columns[column, WORDS]):
            reach[bits + word] = every[columns[column, START] + word]
        return
    is_left, theirs = splits[above, LEFT] == child, splits[above, BITS]
    splits[at, LOW], splits[at, HIGH] = _narrowed(
        splits[above, LOW], splits[above, HIGH], splits[above, CUT], is_left
    )
    for word in range(columns[column, WORDS]):
        reach[bits + word] = reach[theirs + word] & _side(left[theirs + word], is_left)


@kernel(_RECORDS, _RECORDS, _FIXED_WORDS, _FIXED_WORDS, _WORDS, _WORDS, writes(np.bool_))
def plan_trials(
    splits: Array,
    columns: Array,
    every: Array,
    left: Array,
    reach: Array,
    wanted: Array,
    is_reached: Array,
) -> None:
    """Keep the trials that a row can reach, at least one for each side that it can take.

    `is_reached` has a flag for each node, indexed as children are (leaf `i` is `~i`). The roots'
    flags are set on entry, and those of all reachable nodes on return.
    """
    for at in range(len(splits)):
        if not is_reached[at]:
            continue
        _inherit(splits, columns, every, left, reach, at)
        first = splits[at, BITS]
        words = range(first, first + columns[splits[at, COLUMN], WORDS])
        for is_left in (True, False):
            low, high = _narrowed(splits[at, LOW], splits[at, HIGH], splits[at, CUT], is_left)
            trials, spare = int(low < high), -1
            if trials:
                splits[at, ON if is_left else ABOVE] = high - 1 if is_left else low
            for word in words:
                side = _side(left[word], is_left)
                wanted[word] &= reach[word] | ~side
                spare = word if reach[word] & side else spare
                rest = wanted[word] & side
                while rest:
                    trials, rest = trials + 1, rest & (rest - _ONE)
            if not trials and spare >= 0:
                bit = lowest_bit(reach[spare] & _side(left[spare], is_left))
                wanted[spare] |= _ONE << np.uint64(bit)
                trials = 1
            is_reached[splits[at, LEFT if is_left else RIGHT]] = trials > 0
            _count_trials(splits, at, trials)


@helper
def _claim(splits: Array, columns: Array, wanted: Array, allowed: Array, at: int) -> bool:
    """Fix the split's column at a value that is still to be tried there, if the row allows one."""
    column = splits[at, COLUMN]
    for trial in (ON, ABOVE):
        value = splits[at, trial]
        if columns[column, FROM] <= value < columns[column, TO]:
            columns[column, FROM], columns[column, TO], columns[column, END] = value, value + 1, 0
            splits[at, trial] = -1
            return True
    for word in range(columns[column, FIRST], columns[column, END]):
        theirs, ours = splits[at, BITS] + word, columns[column, START] + word
        both = wanted[theirs] & allowed[ours]
        if both != _NONE:
            allowed[ours] = _ONE << np.uint64(lowest_bit(both))
            wanted[theirs] ^= allowed[ours]
            columns[column, FIRST], columns[column, END], columns[column, TO] = word, word + 1, 0
            return True
    return False


@helper
def _take(
    splits: Array, columns: Array, left: Array, allowed: Array, at: int, is_left: bool
) -> bool:
    """Narrow the row to one side of a split, unless it cannot go there or has nothing to try."""
    child, column = splits[at, LEFT if is_left else RIGHT], splits[at, COLUMN]
    if child < 0 or splits[child, OPEN] == 0:
        return False
    low, high = _narrowed(columns[column, FROM], columns[column, TO], splits[at, CUT], is_left)
    words = range(columns[column, FIRST], columns[column, END])
    theirs, ours, kept = splits[at, BITS], columns[column, START], _NONE
    for word in words:
        kept |= allowed[ours + word] & _side(left[theirs + word], is_left)
    if low >= high and not kept:
        return False
    columns[column, FROM], columns[column, TO] = low, high
    for word in words:
        allowed[ours + word] &= _side(left[theirs + word], is_left)
    return True


@helper
def _settle(columns: Array, allowed: Array, column: int, chance: int) -> int:
    """Some value that the row may still take. Special ones are numbered after the plain ones."""
    low, high = columns[column, FROM], columns[column, TO]
    if low < high:
        return int(low + chance % (high - low))
    first, count = columns[column, FIRST], columns[column, END] - columns[column, FIRST]
    for step in range(count):
        word = first + (chance // 64 + step) % count
        bits = allowed[columns[column, START] + word]
        if bits != _NONE:
            later = bits >> np.uint64(chance % 64) << np.uint64(chance % 64)
            return int(columns[column, PLAIN] + 64 * word + lowest_bit(later if later else bits))
    return -1


@kernel(_RECORDS, _RECORDS, _FIXED_WORDS, _FIXED_WORDS, _WORDS, _WORDS, reads(np.int64), _RECORDS)
def pack_rows(
    splits: Array,
    columns: Array,
    every: Array,
    left: Array,
    wanted: Array,
    allowed: Array,
    roots: Array,
    rows: Array,
) -> int:
    """Fill `rows`, which hold random numbers, with indices of values; return how many it filled.

    A row starts with every value allowed, and goes down each tree toward open trials. Each split on
    the way rules some values out. So it always makes a trial in its first tree, and in later trees
    those that its remaining values allow.
    """
    for row in range(len(rows)):
        for column in range(len(columns)):
            columns[column, FROM], columns[column, TO] = 0, columns[column, PLAIN]
            columns[column, FIRST], columns[column, END] = 0, columns[column, WORDS]
        for word in range(len(every)):
            allowed[word] = every[word]
        claimed, start = False, rows[row, 0] % len(roots)
        for tree in range(start - len(roots), start):
            at = roots[tree]
            while splits[at, OPEN]:
                if _claim(splits, columns, wanted, allowed, at):
                    _count_trials(splits, at, -1)
                    claimed = True
                one, other = splits[at, LEFT], splits[at, RIGHT]
                is_left = other < 0 or (one >= 0 and splits[one, OPEN] > splits[other, OPEN])
                if not _take(splits, columns, left, allowed, at, is_left):
                    is_left = not is_left
                    if not _take(splits, columns, left, allowed, at, is_left):
                        break
                at = one if is_left else other
        if not claimed:
            return row
        for column in range(len(columns)):
            rows[row, column] = _settle(columns, allowed, column, rows[row, column])
    return len(rows)
