"""Scoring a block of rows at a time, through the circuit that `tables.circuit` describes."""

import numpy as np

from gbdtlr_export.jit import helper, inlined
from gbdtlr_export.jit.memory import flat_view, item, pair_at, prefetch, put
from gbdtlr_export.jit.permutes import TILE, look_up, transpose_tile
from gbdtlr_export.jit.vectors import choose, convert, load, load_bits, splat, store
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.scoring.kernels.formulas import apply_link, direct_entry, numeric_term, searched
from gbdtlr_export.scoring.tables.circuit import BLOCK, PLANES, WIRE
from gbdtlr_export.scoring.tables.lookups import SEARCH, Lookups
from gbdtlr_export.scoring.tables.program import LEAVES, PITCH, PREDICTION, BlockJob

LANES = 32
LEAF_LANES = 128
_TREES_IN_A_LINE = 16


@inlined
def _copy_columns(job: BlockJob, rows: Array, first: int, count: int) -> None:
    columns, values = job.tables.columns, job.values
    down, across = rows.strides[0] // rows.itemsize, rows.strides[1] // rows.itemsize
    done = 0
    if down > 0 and across > 0 and (rows.strides[0] | rows.strides[1]) % rows.itemsize == 0:
        flat = flat_view(
            rows, rows.dtype, (len(rows) - 1) * down + (rows.shape[1] - 1) * across + 1
        )
        if across == 1 and rows.shape[1] >= TILE:
            done = count - count % TILE
            for row in range(0, done, TILE):
                for place in range(0, len(columns), TILE):
                    start = (first + row) * down + item(columns, place)
                    transpose_tile(flat, start, down, values, place * PITCH + row, PITCH)
        elif down == 1:
            done = count - count % TILE
            for place in range(len(columns)):
                for row in range(0, done, TILE):
                    run = load(flat, columns[place] * across + first + row, TILE)
                    store(values, place * PITCH + row, convert(run, np.float64))
    for row in range(done, count):
        for place in range(len(columns)):
            put(values, place * PITCH + row, rows[first + row, np.uint64(item(columns, place))])


@inlined
def _plan_fetching(job: BlockJob, rows: Array, first: int) -> None:
    """Divide the next block's memory among the columns and rows of this one, whatever its order."""
    down, across = rows.strides
    job.ahead[0] = np.int64(rows.ctypes.data) + (first + BLOCK) * down
    job.ahead[1] = across if across > down else across * BLOCK
    job.ahead[2] = rows.itemsize if first + BLOCK < len(rows) else 0


@inlined
def _fetch_ahead(job: BlockJob, place: int, row: int) -> None:
    """Memory is idle while a block is classified, so that is when the next is fetched."""
    size = job.ahead[2]
    if size:
        start = job.ahead[0] + item(job.tables.columns, place) * job.ahead[1] + row * size
        for line in range(4):
            prefetch(start + line * size * (LANES // 4))


@helper
def _search_numbers(job: BlockJob, count: int) -> None:
    numbers, wires = job.tables.numbers, job.wires
    for feature in range(len(numbers.places)):
        wire, start, levels = (
            job.circuit.inputs[feature],
            numbers.starts[feature],
            numbers.levels[feature],
        )
        first_gap, end_gap = numbers.missing_starts[feature], numbers.missing_starts[feature + 1]
        run = numbers.places[feature] * PITCH
        for row in range(0, count, LANES):
            _fetch_ahead(job, numbers.places[feature], row)
            value = load(job.values, run + row, LANES)
            for at in range(first_gap, end_gap, 2):
                inside = (value >= numbers.missing[at]) & (value <= numbers.missing[at + 1])
                value = choose(inside, np.nan, value)
            byte = wire + (row >> 3)
            store(wires, byte, (value == value) ^ 1)
            node = splat(0, LANES)
            for level in range(levels):
                right = value > look_up(numbers.thresholds, start + (1 << level), 1 << level, node)
                store(wires, byte + (level + 1) * WIRE, right)
                node = choose(right, node + (1 << level), node)


@helper
def _look_up_run(job: BlockJob, lookups: Lookups, feature: int, count: int) -> None:
    """Set `job.answers` for a feature's values."""
    run, span = lookups.places[feature] * PITCH, lookups.spans[feature]
    entries, answers, direct, start = (
        job.entries,
        job.answers,
        lookups.direct,
        lookups.direct_starts[feature],
    )
    for row in range(0, count, LANES):
        _fetch_ahead(job, lookups.places[feature], row)
        store(entries, row, direct_entry(load(job.values, run + row, LANES), span))
    for row in range(count):
        answer = item(direct, start + item(entries, row))
        if answer == SEARCH:
            answer = searched(lookups, feature, job.values[run + row])
        put(answers, row, answer)


@helper
def _mark_categories(job: BlockJob, count: int) -> None:
    categories, circuit, wires, answers = job.tables.categories, job.circuit, job.wires, job.answers
    skipped = len(job.tables.numbers.places)
    for feature in range(len(categories.places)):
        first = circuit.inputs[skipped + feature]
        for wire in range(first, circuit.inputs[skipped + feature + 1], WIRE):
            store(wires, wire, splat(np.uint8(0), WIRE))
        bytes_ = (count + 7) >> 3
        _look_up_run(job, categories, feature, 8 * bytes_)
        # Bit by bit, so that successive rows of one class never wait for the same byte.
        for bit in range(8):
            for byte in range(bytes_):
                at = first + item(answers, 8 * byte + bit) * WIRE + byte
                put(wires, at, item(wires, at) | (1 << bit))
    part = 0
    for at in range(0, len(circuit.sets), 2):
        bits = splat(np.uint8(0), WIRE)
        end = np.int64(item(circuit.sets, at + 1))
        while part < end:
            bits ^= load(wires, item(circuit.parts, part), WIRE)
            part += 1
        store(wires, item(circuit.sets, at), bits)


@inlined
def _run_gates(job: BlockJob, stage: int) -> None:
    gates, wires, starts = job.circuit.gates, job.wires, job.circuit.stage_starts
    for gate in range(starts[stage], starts[stage + 1]):
        (result, test), (one, other) = pair_at(gates, 4 * gate), pair_at(gates, 4 * gate + 2)
        where_set, where_clear = load(wires, one, WIRE), load(wires, other, WIRE)
        store(wires, result, where_clear ^ (load(wires, test, WIRE) & (where_set ^ where_clear)))


@inlined
def _read_leaves(job: BlockJob, tree: int, count: int) -> None:
    """Bit `b` of a leaf's number flips at each multiple of `2**b`, so it is those wires' XOR."""
    trees, wires = job.circuit.trees, job.wires
    first, bits = item(trees, 3 * tree), item(trees, 3 * tree + 2)
    end = first + item(trees, 3 * tree + 1) * WIRE
    plane = splat(np.uint8(0), WIRE)
    for bit in range(bits - 1, -1, -1):
        wire = first + (WIRE << bit)
        while wire < end:
            plane ^= load(wires, wire, WIRE)
            wire += 2 * WIRE << bit
        store(wires, (PLANES + bit) * WIRE, plane)
    for row in range(0, count, LEAF_LANES):
        leaf = splat(np.uint16(0), LEAF_LANES)
        for bit in range(bits):
            is_set = load_bits(wires, (PLANES + bit) * WIRE + (row >> 3), LEAF_LANES)
            leaf = choose(is_set, leaf + (1 << bit), leaf)
        store(job.leaves, row * len(job.tables.leaf_starts) + tree * LEAF_LANES, leaf)


@inlined
def _leaves_start(job: BlockJob, row: int) -> int:
    """Where tree 0's leaf for this row is; each later tree's is `LEAF_LANES` further on."""
    return (row & -LEAF_LANES) * len(job.tables.leaf_starts) + (row & (LEAF_LANES - 1))


@helper
def _route(job: BlockJob, count: int) -> None:
    groups = job.circuit.group_starts
    for stage in range(len(groups)):
        _run_gates(job, stage)
        for tree in range(groups[max(stage - 1, 0)], groups[stage]):
            _read_leaves(job, tree, count)


@helper
def _add_leaf_weights(job: BlockJob, count: int) -> None:
    weights = job.tables.weights
    for row in range(0, count, LANES):
        leaves = _leaves_start(job, row)
        for output in range(len(weights.bias)):
            total = splat(weights.bias[output], LANES)
            for addend in range(weights.addend_starts[output], weights.addend_starts[output + 1]):
                leaf = load(
                    job.leaves, leaves + item(weights.addend_trees, addend) * LEAF_LANES, LANES
                )
                start = np.int64(item(weights.table_starts, addend))
                size = item(weights.table_starts, addend + 1) - start
                total += look_up(weights.leaf_weights, start, size, convert(leaf, np.int64))
            store(job.raw, output * PITCH + row, total)


@helper
def _add_terms(job: BlockJob, count: int) -> None:
    weights, raw = job.tables.weights, job.raw
    for term in range(len(weights.terms.places)):
        _look_up_run(job, weights.terms, term, count)
        for output in range(len(weights.bias)):
            for row in range(count):
                weight = item(
                    weights.term_weights, output * weights.term_rows + item(job.answers, row)
                )
                put(raw, output * PITCH + row, item(raw, output * PITCH + row) + weight)
    for term in range(len(weights.numeric_places)):
        for output in range(len(weights.bias)):
            for row in range(0, count, TILE):
                value = load(job.values, weights.numeric_places[term] * PITCH + row, TILE)
                total = load(raw, output * PITCH + row, TILE)
                store(raw, output * PITCH + row, total + numeric_term(weights, output, term, value))


@helper
def _name_leaves(job: BlockJob, names: Array, leaves: Array, first: int, count: int) -> None:
    """A cache line of trees at a time, since they are held by tree and wanted by row."""
    trees = leaves.shape[1]
    flat = flat_view(leaves, np.int32, leaves.size)
    for first_tree in range(0, trees, _TREES_IN_A_LINE):
        for row in range(count):
            start = _leaves_start(job, row)
            for tree in range(first_tree, min(first_tree + _TREES_IN_A_LINE, trees)):
                leaf = item(job.tables.leaf_starts, tree) + item(
                    job.leaves, start + tree * LEAF_LANES
                )
                put(flat, (first + row) * trees + tree, item(names, leaf))


@helper
def score_blocks(
    job: BlockJob, rows: Array, wanted: int, scores: Array, names: Array, leaves: Array
) -> None:
    for first in range(0, len(rows), BLOCK):
        count = min(BLOCK, len(rows) - first)
        _copy_columns(job, rows, first, count)
        _plan_fetching(job, rows, first)
        _search_numbers(job, count)
        _mark_categories(job, count)
        _route(job, count)
        if wanted != LEAVES:
            _add_leaf_weights(job, count)
            _add_terms(job, count)
        if wanted == PREDICTION:
            apply_link(job.tables.weights, job.raw, int(PITCH), count)
        for output in range(scores.shape[1]):
            for row in range(count):
                scores[np.uint64(first + row), output] = item(job.raw, output * PITCH + row)
        _name_leaves(job, names, leaves, first, count)
