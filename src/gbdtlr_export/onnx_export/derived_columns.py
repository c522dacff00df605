"""The operators that find each row's keys, and fetch the derived columns that the model reads.

Each key is one integer code, and one `LabelEncoder` holds the codes of all tables. It gives a key's
*entry*: its position plus one, or 0 for a combination that is not kept.
"""

from math import prod

import numpy as np

from gbdtlr_export.model import KeyedTable, Model
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.model.keyed_tables import INT64_CODES, strides_of
from gbdtlr_export.onnx_export.bin_lookup import Bins, bin_offsets
from gbdtlr_export.onnx_export.binned_features import BinnedFeature
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs


def derive(
    graph: Graph, model: Model, inputs: Inputs, bins: Bins, of_positions: list[BinnedFeature]
) -> Bins:
    """Add the derived numbers to `inputs`. Returns `bins`, and then those of the key positions."""
    tables = model.tables_in_use
    known, places = _find_entries(graph, tables, bins)

    def entries(columns: list[int], by_key: list[Array]) -> tuple[Array, str]:
        """Values by key and then by default as one array, and each row's indices into that."""
        starts = model.table_columns[[model.derivation(column)[0] for column in columns]]
        found = graph.columns(known, [places[start] for start in starts])
        flat = np.concatenate([np.roll(values, 1) for values in by_key])
        return flat, graph.apply("Add", found, offsets_of(list(map(len, by_key)))[:-1])

    derived = {c: model.derivation(c) for c in model.columns_read if c >= len(model.feature_names)}
    numbers = {
        column: model.tables[table].numbers[:, number]
        for column, (table, number) in derived.items()
        if number is not None
    }
    if numbers:
        fetched = graph.apply("Gather", *entries(list(numbers), list(numbers.values())))
        inputs.add_numbers(list(numbers), fetched)
    if not of_positions:
        return bins
    features = bins.features + of_positions
    firsts = bin_offsets(features)[len(bins.features) : -1]
    flat, indices = entries(
        [binned.feature.column for binned in of_positions],
        [first + binned.bins[:-1] for first, binned in zip(firsts, of_positions, strict=True)],
    )
    found = graph.apply("Gather", graph.compact_constant(flat, np.int32), indices)
    return Bins(graph.join([bins.tensor, found]), features)


def _find_entries(
    graph: Graph, tables: dict[int, KeyedTable], bins: Bins
) -> tuple[str, dict[int, int]]:
    """An int64 matrix, and which of its columns has the entries of each table."""
    parts = {part.reading: part for table in tables.values() for part in table.parts}
    of_feature = {binned.feature.reading: binned for binned in bins.features}
    wholes = [of_feature[part.feature.reading] for part in parts.values()]
    by_slot = [part.slot_digits for part in parts.values()]
    known, width = bins.translate(graph, wholes, by_slot, np.int64), len(parts)
    digits = {reading: place for place, reading in enumerate(parts)}

    chains = {at: table.steps(at, INT64_CODES // len(tables)) for at, table in tables.items()}
    places: dict[int, int] = {}
    for stage in range(longest := max(map(len, chains.values()))):
        steps = {at: chain[stage] for at, chain in chains.items() if stage < len(chain)}
        reads = [
            [digits.get(part.reading, places.get(at, 0)) for part in step.parts]
            for at, step in steps.items()
        ]
        found = _search(graph, known, list(steps.values()), reads, is_later=stage > 0)
        known, width = (found, 0) if longest == 1 else (graph.join([known, found]), width)
        places |= {at: place for place, at in enumerate(steps, width)}
        width += len(steps)
    return known, places


def _search(
    graph: Graph, known: str, steps: list[KeyedTable], reads: list[list[int]], is_later: bool
) -> str:
    """(rows, steps): the entries. A later step's first digit is an entry of the one before it."""
    places, strides = np.zeros((2, max(map(len, reads)), len(steps)), np.int64)
    for at, (step, read) in enumerate(zip(steps, reads, strict=True)):
        places[: len(read), at], strides[: len(read), at] = read, strides_of(step.parts)
    firsts = offsets_of([prod(part.size for part in step.parts) for step in steps])[:-1]
    codes = graph.apply("Add", graph.columns(known, places[0]), firsts)  # a first stride is 1
    for place, stride in zip(places[1:], strides[1:], strict=True):
        codes = graph.apply("Add", codes, graph.apply("Mul", graph.columns(known, place), stride))

    keys = [
        first + is_later + step.keys @ strides_of(step.parts)
        for first, step in zip(firsts, steps, strict=True)
    ]
    entries = [1 + np.arange(step.size) for step in steps]
    # The operator needs at least one key, and no code is negative.
    return graph.apply(
        "LabelEncoder",
        codes,
        keys_int64s=np.concatenate([[-1], *keys]),
        values_int64s=np.concatenate([[0], *entries]),
        default_int64=0,
    )
