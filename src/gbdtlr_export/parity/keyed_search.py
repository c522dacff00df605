"""The compiled search for rows that reach given splits, in trees that read derived columns.

Tables share columns, so a row cannot take its values one by one: to reach a node is to solve a
constraint problem. Its *variables* are the columns, each an index into its candidate values, and
the tables, each the index of a key or, after those, of the default. The search backtracks through
*levels*, each of which picks a table's key or a column's value, and jumps back over the levels that
had no part in a failure. It is complete, but gives up after a number of steps.
"""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.jit import helper, kernel, writes
from gbdtlr_export.jit.memory import int64
from gbdtlr_export.jit.packing import F64, I32, I64, U8, Packed
from gbdtlr_export.model.arrays import Array

# What is known of a split's side.
OPEN, REACHED, UNREACHABLE, UNDECIDED = range(4)
# A split's goals: to go left, to go right, and to meet each of its `TRIALS` readings.
LEFT, RIGHT, FIRST_TRIAL = range(3)
TRIALS = 3
GOALS = FIRST_TRIAL + TRIALS
MOST_LEVELS = 62

_FIRST_STEPS, _STEPS_FOR_A_TRIAL, _STEPS_FOR_A_SIDE = 2**11, 2**12, 2**22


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
    kinds_at
        By column: for each value, a number that it shares with those that no key tells from it.
    part_columns, digits_at, value_listings_at, key_listings_at
        By part: its column, each value's digit, and the listings of the values and of the keys.
    """

    width: int
    counts: I64
    part_starts: I64
    keys_at: I64
    kinds_at: I64
    part_columns: I64
    digits_at: I64
    value_listings_at: I64
    key_listings_at: I64
    pool: I32


@dataclass(eq=False)
class Levels(Packed):
    """The state of a search. Sets of levels are bits.

    A level tries `sizes` candidates, from `lists_at` or if that is -1 in plain order. A column's
    candidates may come from `parts` of the key that the level `sources` picked.
    """

    variables: I64
    parts: I64
    sources: I64
    parents: I64
    conflicts: I64
    lists_at: I64
    sizes: I64
    firsts: I64
    tried: I64
    last_kinds: I64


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
        By variable: the row at hand, and the level that sets a column or checks a table.
    first_goals, next_goals
        The goals on the path, linked by variable; the links are by split.
    on_path
        The variables that those are on.
    """

    splits: Splits
    tables: Tables
    levels: Levels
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
def _digit(search: Search, part: int) -> int:
    """The row's digit in a part."""
    tables = search.tables
    return int64(tables.pool[tables.digits_at[part] + search.indices[tables.part_columns[part]]])


@helper
def _key_digit(tables: Tables, table: int, key: int, part: int) -> int:
    first, end = tables.part_starts[table], tables.part_starts[table + 1]
    return int64(tables.pool[tables.keys_at[table] + key * (end - first) + part - first])


@helper
def _key_of_row(search: Search, table: int) -> int:
    tables = search.tables
    low, high = int64(0), tables.counts[table]
    while low < high:
        middle, difference = (low + high) >> 1, 0
        for part in range(tables.part_starts[table], tables.part_starts[table + 1]):
            difference = _key_digit(tables, table, middle, part) - _digit(search, part)
            if difference:
                break
        if difference == 0:
            return int64(middle)
        low, high = (middle + 1, high) if difference < 0 else (low, middle)
    return int64(tables.counts[table])


@helper
def _levels_behind(search: Search, table: int) -> int:
    """The levels that set this table's columns, of those planned so far."""
    tables, bits = search.tables, int64(0)
    for part in range(tables.part_starts[table], tables.part_starts[table + 1]):
        level = search.level_of[tables.part_columns[part]]
        bits |= 1 << level if level >= 0 else 0
    return bits


@helper
def _highest(bits: int) -> int:
    level = 0
    while bits >> (level + 1):
        level += 1
    return level


@helper
def _next_table(search: Search, count: int, turn: int) -> int:
    """Tables that need a kept key come first, and of those the ones that others constrain."""
    best, best_rank = -1, -1
    for step in range(count):
        table = search.on_path[(turn + step) % count]
        if table >= search.tables.width and search.level_of[table] < 0:
            needs_key = not _passes(search, table, search.tables.counts[table])
            rank = 2 * needs_key + (_levels_behind(search, table) > 0)
            best, best_rank = (table, rank) if rank > best_rank else (best, best_rank)
    return best


@helper
def _plan(search: Search, count: int, turn: int) -> int:
    """Lay out the levels for the `count` variables on the path. Returns how many, or -1."""
    tables, levels, planned = search.tables, search.levels, int64(0)
    for table in search.on_path[:count]:
        search.level_of[table] = -1
        for part in range(tables.part_starts[table], tables.part_starts[table + 1]):
            search.level_of[tables.part_columns[part]] = -1
    for _ in range(count):
        table = _next_table(search, count, turn)
        if table < 0:
            break
        needs_key, source = not _passes(search, table, tables.counts[table]), -1
        for part in range(tables.part_starts[table], tables.part_starts[table + 1]):
            column = tables.part_columns[part]
            if search.level_of[column] >= 0:
                continue
            if planned + 2 > MOST_LEVELS:
                return -1
            if needs_key and source < 0:
                levels.variables[planned] = table
                levels.parents[planned] = _levels_behind(search, table)
                source, planned = planned, planned + 1
            levels.variables[planned], levels.parts[planned] = column, part
            levels.sources[planned] = source
            levels.parents[planned] = 1 << source if source >= 0 else 0
            search.level_of[column], planned = planned, planned + 1
        behind = _levels_behind(search, table)
        last = search.level_of[table] = _highest(behind)
        levels.parents[last] |= behind ^ (1 << last)
    return planned


@helper
def _narrow(search: Search, level: int, listing_at: int, digit: int) -> None:
    """Take the items with this digit as the level's candidates, if those are fewer."""
    tables, levels = search.tables, search.levels
    length = tables.counts[levels.variables[level]]
    first = _first_from(tables.pool, listing_at, listing_at + length, digit)
    size = _first_from(tables.pool, first, listing_at + length, digit + 1) - first
    if size < levels.sizes[level]:
        levels.lists_at[level], levels.sizes[level] = first + length, size


@helper
def _open(search: Search, level: int) -> None:
    tables, levels = search.tables, search.levels
    variable = levels.variables[level]
    levels.lists_at[level], levels.sizes[level] = -1, tables.counts[variable]
    levels.firsts[level], levels.conflicts[level] = search.indices[variable], levels.parents[level]
    levels.tried[level], levels.last_kinds[level] = 0, -1
    for part in range(tables.part_starts[variable], tables.part_starts[variable + 1]):
        if search.level_of[tables.part_columns[part]] < level:
            _narrow(search, level, tables.key_listings_at[part], _digit(search, part))
    if variable < tables.width and levels.sources[level] >= 0:
        table, part = levels.variables[levels.sources[level]], levels.parts[level]
        digit = _key_digit(tables, table, search.indices[table], part)
        _narrow(search, level, tables.value_listings_at[part], digit)


@helper
def _accepts(search: Search, count: int, level: int, index: int) -> bool:
    tables, levels = search.tables, search.levels
    variable = levels.variables[level]
    if not _passes(search, variable, index):
        return False
    search.indices[variable] = index
    if variable >= tables.width:
        for part in range(tables.part_starts[variable], tables.part_starts[variable + 1]):
            is_set = search.level_of[tables.part_columns[part]] < level
            if is_set and _key_digit(tables, variable, index, part) != _digit(search, part):
                return False
        return True
    kind = tables.pool[tables.kinds_at[variable] + index]
    if kind == levels.last_kinds[level]:  # it would fail as the last one did
        return False
    levels.last_kinds[level] = kind
    for table in search.on_path[:count]:
        is_due = table >= tables.width and search.level_of[table] == level
        if is_due and not _passes(search, table, _key_of_row(search, table)):
            return False
    return True


@helper
def _backtrack(search: Search, count: int, planned: int, steps: int) -> int:
    levels, level = search.levels, int64(0)
    _open(search, level)
    for _ in range(steps):
        if levels.tried[level] == levels.sizes[level]:
            conflicts = levels.conflicts[level]
            if conflicts == 0:
                return UNREACHABLE
            level = _highest(conflicts)
            levels.conflicts[level] |= conflicts ^ (1 << level)
            continue
        index = (levels.firsts[level] + levels.tried[level]) % levels.sizes[level]
        levels.tried[level] += 1
        if levels.lists_at[level] >= 0:
            index = search.tables.pool[levels.lists_at[level] + index]
        if _accepts(search, count, level, index):
            level += 1
            if level == planned:
                return REACHED
            _open(search, level)
    return UNDECIDED


@helper
def _solve(search: Search, count: int, most_steps: int) -> int:
    """Change the row at hand until it meets the goals on the path."""
    tables, has_tables = search.tables, False
    for variable in search.on_path[:count]:
        if variable >= tables.width:
            has_tables = True
            continue
        size, tried = tables.counts[variable], 0
        while not _passes(search, variable, search.indices[variable]):
            search.indices[variable], tried = (search.indices[variable] + 1) % size, tried + 1
            if tried == size:
                return UNREACHABLE
    # The table to start from decides how long a search takes, so each gets ever longer turns.
    steps, turn = int64(_FIRST_STEPS), int64(0)
    while has_tables and most_steps > 0:
        if search.on_path[turn % count] >= tables.width:
            planned = _plan(search, count, turn)
            if planned < 0:
                return UNDECIDED
            state = _backtrack(search, count, planned, min(steps, most_steps))
            if state != UNDECIDED:
                return state
            most_steps -= steps
        turn += 1
        steps *= 1 if turn % count else 8
    return UNDECIDED if has_tables else REACHED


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
            search.sides[2 * split + kind] = _pursue(search, goal, int64(_STEPS_FOR_A_SIDE))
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
