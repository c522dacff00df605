"""The compiled search for rows that reach given splits, in trees that read derived columns.

Tables share columns, so a row cannot take its values one by one: to reach a node is to solve a
constraint problem. Its *variables* are the columns, each an index into its candidate values, and
the tables, each the index of a key or, after those, of the default. The search backtracks through
*levels*, one for each variable. Each part of a key ties its table's level to its column's: the
earlier of the two *sets* the part's digit, and the later one *reads* it.

A level that runs out of candidates jumps back to its *parent*, the last level that could help. Its
*context* is the digits that earlier levels set for it and its descendants. Nothing else can make a
candidate fail, so when a context comes again, the level resumes where it stopped. Unless the tables
form cycles, a search therefore takes about the sum of their sizes, and not the product.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit import helper, kernel, writes
from gbdtlr_export.jit.memory import int64
from gbdtlr_export.jit.packing import F64, I32, I64, U8, U64, Packed
from gbdtlr_export.model.arrays import Array

# What is known of a split's side.
OPEN, REACHED, UNREACHABLE, UNDECIDED = range(4)
# A split's goals: to go left, to go right, and to meet each of its `TRIALS` readings.
LEFT, RIGHT, FIRST_TRIAL = range(3)
TRIALS = 3
GOALS = FIRST_TRIAL + TRIALS

_STEPS_FOR_A_TRIAL = 2**12


@dataclass(eq=False)
class Splits(Packed):
    """The forest. What a split reads of its variable is `readings[reading_starts[split] + index]`.

    That is a slot, or for a feature whose size is given as -1 a number. `children` has a pair for
    each split, and `arrivals` the place in it of each split itself, or -1 for a root.
    """

    roots: I64
    children: I64
    arrivals: I64
    variables: I64
    reading_starts: I64
    readings: F64
    sizes: I64
    thresholds: F64
    missing_left: U8
    unseen_left: U8
    member_offsets: I64
    members: I32


@dataclass(eq=False)
class Tables(Packed):
    """How the variables hang together. `counts` has each one's values, or keys.

    Fields that end in `_at` are places in `pool`. A *listing* is some ascending digits, followed by
    the item that has each.

    Attributes
    ----------
    part_starts, keys_at
        By variable. A table's keys are in lexical order.
    part_columns, digits_at, value_listings_at, key_listings_at
        By part: its column, each value's digit, and the listings of the values and of the keys.
    """

    width: int
    counts: I64
    part_starts: I64
    keys_at: I64
    part_columns: I64
    digits_at: I64
    value_listings_at: I64
    key_listings_at: I64
    pool: I32


@dataclass(eq=False)
class Levels(Packed):
    """A level tries `sizes` candidates, from `lists_at` or if that is -1 in plain order.

    It starts at `firsts` and wraps around. `first_set` and `first_read` start its lists of parts.
    """

    variables: I64
    parents: I64
    first_set: I64
    first_read: I64
    lists_at: I64
    sizes: I64
    firsts: I64
    tried: I64


@dataclass(eq=False)
class Ties(Packed):
    """By part: its digit, the level that reads it, and the links in the levels' lists."""

    digits: I64
    readers: I64
    next_set: I64
    next_read: I64


@dataclass(eq=False)
class Memory(Packed):
    """How many candidates have failed in each context. A newer entry may take an older one's place.

    Attributes
    ----------
    contexts
        By level, a 64-bit hash: a start of its own, plus each digit times its part's salt.
    salts
        Random numbers: one for each part, and last the step from one start to the next.
    """

    contexts: U64
    salts: U64
    last_start: U64
    known_contexts: U64
    failures: I64


@dataclass(eq=False)
class Search(Packed):
    """The problem, how far it is solved, and scratch space.

    Attributes
    ----------
    sides
        A pair of states for each split.
    trial_readings, trial_examples, tickets, is_open
        For each split's trials: the reading, an index that gives it, and its place in `is_open`,
        which trials may share.
    next_goal
        One number: `GOALS` times a split, plus its goal.
    indices, level_of
        By variable: the row at hand, and its level, or -1.
    first_goals, next_goals
        The goals on the path, linked by variable; the links are by split.
    on_path
        The variables that those are on.
    """

    splits: Splits
    tables: Tables
    levels: Levels
    ties: Ties
    memory: Memory
    steps_for_a_side: int
    sides: U8
    trial_readings: F64
    trial_examples: I64
    tickets: I64
    is_open: U8
    next_goal: I64
    indices: I64
    level_of: I64
    first_goals: I64
    next_goals: I64
    on_path: I64


@helper
def _first_from(items: Array, low: int, high: int, wanted: int) -> int:
    """The first place in `low:high` whose item is at least `wanted`."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if items[middle] < wanted else (low, middle)
    return low


@helper
def _side_of(splits: Splits, split: int, reading: float) -> int:
    size, end = splits.sizes[split], splits.member_offsets[split + 1]
    if size < 0:
        is_left = reading <= splits.thresholds[split]
        is_left = is_left if reading == reading else splits.missing_left[split] > 0
    elif reading >= size:
        is_left = (splits.unseen_left[split] if reading == size else splits.missing_left[split]) > 0
    else:
        at = _first_from(splits.members, splits.member_offsets[split], end, int64(reading))
        is_left = at < end and splits.members[at] == reading
    return int64(LEFT if is_left else RIGHT)


@helper
def _is_same(one: float, other: float) -> bool:
    return one == other or (one != one and other != other)


@helper
def _passes(search: Search, variable: int, index: int) -> bool:
    """Whether this value or key meets all the path's goals on its variable."""
    splits, goal = search.splits, search.first_goals[variable]
    while goal >= 0:
        split, kind = goal // GOALS, goal % GOALS
        reading = splits.readings[splits.reading_starts[split] + index]
        if kind >= FIRST_TRIAL:
            if not _is_same(reading, search.trial_readings[TRIALS * split + kind - FIRST_TRIAL]):
                return False
        elif _side_of(splits, split, reading) != kind:
            return False
        goal = search.next_goals[split]
    return True


@helper
def _digit(tables: Tables, variable: int, index: int, part: int) -> int:
    """The digit in a part, of a column's value or of a table's key."""
    if variable < tables.width:
        return int64(tables.pool[tables.digits_at[part] + index])
    first, end = tables.part_starts[variable], tables.part_starts[variable + 1]
    return int64(tables.pool[tables.keys_at[variable] + index * (end - first) + part - first])


@helper
def _key_of_row(search: Search, table: int) -> int:
    tables = search.tables
    low, high = int64(0), tables.counts[table]
    while low < high:
        middle, difference = (low + high) >> 1, 0
        for part in range(tables.part_starts[table], tables.part_starts[table + 1]):
            column = tables.part_columns[part]
            wanted = _digit(tables, column, search.indices[column], part)
            difference = _digit(tables, table, middle, part) - wanted
            if difference:
                break
        if difference == 0:
            return int64(middle)
        low, high = (middle + 1, high) if difference < 0 else (low, middle)
    return int64(tables.counts[table])


@helper
def _needs_key(search: Search, table: int) -> bool:
    return not _passes(search, table, search.tables.counts[table])


@helper
def _free_parts(search: Search, table: int) -> int:
    """How many of a table's parts are on columns that have no level yet."""
    tables, free = search.tables, int64(0)
    for part in range(tables.part_starts[table], tables.part_starts[table + 1]):
        free += search.level_of[tables.part_columns[part]] < 0
    return free


@helper
def _next_table(search: Search, count: int) -> int:
    """First those that are only checked, then those that need a kept key; the tied ones ahead."""
    tables, best, best_rank = search.tables, -1, -1
    for table in search.on_path[:count]:
        if table >= tables.width and search.level_of[table] < 0:
            free = _free_parts(search, table)
            is_tied = free < tables.part_starts[table + 1] - tables.part_starts[table]
            rank = 4 * (free == 0) + 2 * _needs_key(search, table) + is_tied
            best, best_rank = (table, rank) if rank > best_rank else (best, best_rank)
    return best


@helper
def _add_level(search: Search, level: int, variable: int) -> int:
    """Returns the next level."""
    levels, memory = search.levels, search.memory
    search.level_of[variable], levels.variables[level] = level, variable
    levels.parents[level] = levels.first_set[level] = levels.first_read[level] = -1
    levels.firsts[level] = search.indices[variable]
    memory.last_start[0] += memory.salts[-1]
    memory.contexts[level] = memory.last_start[0]
    return level + 1


@helper
def _tie(search: Search, table: int, part: int) -> None:
    levels, ties = search.levels, search.ties
    one, other = search.level_of[table], search.level_of[search.tables.part_columns[part]]
    setter, reader = min(one, other), max(one, other)
    ties.readers[part] = reader
    ties.next_set[part], levels.first_set[setter] = levels.first_set[setter], part
    ties.next_read[part], levels.first_read[reader] = levels.first_read[reader], part


@helper
def _find_parents(search: Search, planned: int) -> None:
    """Make each part's setter an ancestor of its reader."""
    levels, ties = search.levels, search.ties
    for setter in range(planned - 1, -1, -1):
        part = levels.first_set[setter]
        while part >= 0:
            top = ties.readers[part]
            while levels.parents[top] >= 0:
                top = levels.parents[top]
            if top != setter:
                levels.parents[top] = setter
            part = ties.next_set[part]


@helper
def _plan(search: Search, count: int) -> int:
    """Lay out the levels for the tables on the path and their columns. Returns how many.

    A table that needs a kept key picks one ahead of its free columns. Any other follows them.
    """
    tables, planned = search.tables, int64(0)
    for _ in range(count):
        table = _next_table(search, count)
        if table < 0:
            break
        parts = range(tables.part_starts[table], tables.part_starts[table + 1])
        if _free_parts(search, table) and _needs_key(search, table):
            planned = _add_level(search, planned, table)
        for part in parts:
            if search.level_of[tables.part_columns[part]] < 0:
                planned = _add_level(search, planned, tables.part_columns[part])
        if search.level_of[table] < 0:
            planned = _add_level(search, planned, table)
        for part in parts:
            _tie(search, table, part)
    _find_parents(search, planned)
    for variable in search.levels.variables[:planned]:
        search.level_of[variable] = -1
    return planned


@helper
def _place(memory: Memory, level: int) -> int:
    return int64((memory.contexts[level] >> np.uint64(32)) & np.uint64(len(memory.failures) - 1))


@helper
def _is_check(search: Search, level: int) -> bool:
    """Whether it is a table's whose columns all come earlier, and so decide its one candidate."""
    levels = search.levels
    return bool(levels.variables[level] >= search.tables.width and levels.first_set[level] < 0)


@helper
def _open(search: Search, level: int) -> None:
    """Take the fewest candidates that any one digit allows, less those known to fail."""
    tables, levels, memory = search.tables, search.levels, search.memory
    variable, part, place = levels.variables[level], levels.first_read[level], _place(memory, level)
    is_known = memory.known_contexts[place] == memory.contexts[level]
    levels.tried[level] = memory.failures[place] if is_known else 0
    if _is_check(search, level):
        levels.sizes[level] = 1
        return
    length = tables.counts[variable]
    levels.lists_at[level], levels.sizes[level] = -1, length
    while part >= 0:
        at = (
            tables.value_listings_at[part]
            if variable < tables.width
            else tables.key_listings_at[part]
        )
        first = _first_from(tables.pool, at, at + length, search.ties.digits[part])
        size = _first_from(tables.pool, first, at + length, search.ties.digits[part] + 1) - first
        if size < levels.sizes[level]:
            levels.lists_at[level], levels.sizes[level] = first + length, size
        part = search.ties.next_read[part]


@helper
def _fits(search: Search, level: int, index: int) -> bool:
    variable, part = search.levels.variables[level], search.levels.first_read[level]
    while part >= 0:
        if _digit(search.tables, variable, index, part) != search.ties.digits[part]:
            return False
        part = search.ties.next_read[part]
    return _passes(search, variable, index)


@helper
def _choose(search: Search, level: int, index: int) -> None:
    """Give the level's variable this index, and pass its digits on to the contexts below."""
    levels, ties, memory = search.levels, search.ties, search.memory
    variable, part = levels.variables[level], levels.first_set[level]
    search.indices[variable] = index
    while part >= 0:
        digit, below = _digit(search.tables, variable, index, part), ties.readers[part]
        change = np.uint64(digit - ties.digits[part]) * memory.salts[part]
        while change and below != level:
            memory.contexts[below] += change
            below = levels.parents[below]
        ties.digits[part], part = digit, ties.next_set[part]


@helper
def _advance(search: Search, level: int) -> int:
    """Move on to a candidate that fits, if any is left. Returns how many did not."""
    levels, memory = search.levels, search.memory
    variable, start, size = levels.variables[level], levels.tried[level], levels.sizes[level]
    tried = start
    if _is_check(search, level):
        tried += tried < size and not _passes(search, variable, _key_of_row(search, variable))
    elif tried < size:
        listed_at, at = levels.lists_at[level], (levels.firsts[level] + tried) % size
        while tried < size:
            index = at if listed_at < 0 else int64(search.tables.pool[listed_at + at])
            if _fits(search, level, index):
                _choose(search, level, index)
                break
            tried, at = tried + 1, at + 1 if at + 1 < size else 0
    place = _place(memory, level)
    memory.known_contexts[place] = memory.contexts[level]
    levels.tried[level] = memory.failures[place] = tried
    return int64(tried - start)


@helper
def _backtrack(search: Search, planned: int, steps: int) -> int:
    levels, level, is_new = search.levels, int64(0), True
    while level < planned:
        if steps <= 0:
            return UNDECIDED
        if is_new:
            _open(search, level)
        else:
            levels.tried[level] += 1
        steps -= 1 + _advance(search, level)
        is_new = levels.tried[level] < levels.sizes[level]
        level = level + 1 if is_new else levels.parents[level]
        if level < 0:
            return UNREACHABLE
    return REACHED


@helper
def _solve(search: Search, count: int, most_steps: int) -> int:
    """Change the row at hand until it meets the goals on the path."""
    tables = search.tables
    for variable in search.on_path[:count]:
        size, tried = tables.counts[variable], 0
        while variable < tables.width and not _passes(search, variable, search.indices[variable]):
            search.indices[variable], tried = (search.indices[variable] + 1) % size, tried + 1
            if tried == size:
                return UNREACHABLE
    return _backtrack(search, _plan(search, count), most_steps)


@helper
def _pursue(search: Search, goal: int, most_steps: int) -> int:
    """`_solve` for a goal and those on the way to its split."""
    splits, count = search.splits, int64(0)
    while goal >= 0:
        split = goal // GOALS
        variable, arrival = splits.variables[split], splits.arrivals[split]
        if search.first_goals[variable] < 0:
            search.on_path[count], count = variable, count + 1
        search.next_goals[split], search.first_goals[variable] = search.first_goals[variable], goal
        goal = GOALS * (arrival >> 1) + (arrival & 1) if arrival >= 0 else -1
    state = _solve(search, count, most_steps)
    for variable in search.on_path[:count]:
        search.first_goals[variable] = -1
    return state


@helper
def _meets_next_goal(search: Search) -> bool:
    """Work through the goals until the row at hand meets an open one. False if none is left."""
    for goal in range(search.next_goal[0], GOALS * len(search.splits.arrivals)):
        search.next_goal[0] = goal + 1
        split, kind = goal // GOALS, goal % GOALS
        arrival, trial = search.splits.arrivals[split], TRIALS * split + kind - FIRST_TRIAL
        if arrival >= 0 and search.sides[arrival] != REACHED:
            continue
        if kind < FIRST_TRIAL and search.sides[2 * split + kind] == OPEN:
            search.sides[2 * split + kind] = _pursue(search, goal, search.steps_for_a_side)
            if search.sides[2 * split + kind] == REACHED:
                return True
        elif kind >= FIRST_TRIAL and search.is_open[search.tickets[trial]]:
            search.indices[search.splits.variables[split]] = search.trial_examples[trial]
            if _pursue(search, goal, int64(_STEPS_FOR_A_TRIAL)) == REACHED:
                return True
    return False


@helper
def _tick_off(search: Search) -> None:
    """Note each goal that the row at hand meets, in any tree."""
    splits = search.splits
    for table in range(search.tables.width, len(search.indices)):
        search.indices[table] = _key_of_row(search, table)
    for root in splits.roots:
        split = root
        while split >= 0:
            index = search.indices[splits.variables[split]]
            reading = splits.readings[splits.reading_starts[split] + index]
            for trial in range(TRIALS * split, TRIALS * (split + 1)):
                if _is_same(reading, search.trial_readings[trial]):
                    search.is_open[search.tickets[trial]] = 0
            side = 2 * split + _side_of(splits, split, reading)
            search.sides[side], split = REACHED, splits.children[side]


@kernel(Search.numba_type(), writes(np.int64, 2))
def find_rows(search: Search, rows: Array) -> int:
    """Change each row of indices so that it meets an open goal; return how many there were."""
    for row in range(len(rows)):
        for variable in range(len(search.indices)):
            search.indices[variable] = rows[row, variable]
        if not _meets_next_goal(search):
            return row
        _tick_off(search)
        for variable in range(len(search.indices)):
            rows[row, variable] = search.indices[variable]
    return len(rows)
