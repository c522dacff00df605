"""The operators that turn raw values into group numbers.

Each operator costs a single row as much as several trees do, so all features that are found in
the same way share one short run of operators, however many they are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gbdtlr_export.model import Feature, Kind, Schema
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.onnx_export.categories import Reading
from gbdtlr_export.onnx_export.description import escaped
from gbdtlr_export.onnx_export.ensemble import Ensemble, cuts_around, steps
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs

_CODE_TABLE_CELLS = 2**20


@dataclass(frozen=True)
class Groups:
    """An int32 (rows, readings) tensor. Groups are numbered through all the readings."""

    tensor: str
    readings: list[Reading]

    def narrow(self, graph: Graph, parts: dict[Reading, Reading]) -> "Groups":
        """The groups of other readings, each of which has some of the sets of one of these."""
        place_of = {reading: place for place, reading in enumerate(self.readings)}
        places = [place_of[whole] for whole in parts.values()]
        firsts = group_offsets(list(parts))
        maps = [
            first + part.groups[whole.examples]
            for first, (part, whole) in zip(firsts, parts.items(), strict=False)
        ]
        shifts = group_offsets(list(parts.values()))[:-1] - group_offsets(self.readings)[places]
        cells = graph.apply("Add", graph.columns(self.tensor, places), shifts.astype(np.int32))
        table = graph.table(np.concatenate(maps), np.int32)
        return Groups(graph.apply("Gather", table, cells), list(parts))


def look_up(graph: Graph, schema: Schema, inputs: Inputs, readings: list[Reading]) -> Groups:
    """Find each row's group in each reading."""
    finders: dict[str, Callable[[list[Reading], Array], str]] = {
        "string": partial(_by_vocabulary, graph, schema, inputs, "string"),
        "integer": partial(_by_vocabulary, graph, schema, inputs, "integer"),
        "truncate": partial(_by_code, graph, inputs, "truncate"),
        "floor32": partial(_by_code, graph, inputs, "floor32"),
        "search": partial(_by_search, graph, inputs),
    }
    ways = [_way_to_find(reading.feature, schema, len(readings)) for reading in readings]
    tensors: list[str] = []
    found: list[Reading] = []
    for way, find in finders.items():
        alike = [reading for reading, own in zip(readings, ways, strict=True) if own == way]
        if alike:
            tensors.append(find(alike, group_offsets(found + alike)[len(found) :]))
            found += alike
    return Groups(graph.join(tensors), found)


def group_offsets(readings: list[Reading]) -> Array:
    """Each reading's first group number, and the end of the last."""
    return offsets_of([len(reading.examples) for reading in readings])


def _way_to_find(feature: Feature, schema: Schema, table_width: int) -> str:
    if feature.rule == "vocabulary":
        return schema.columns[feature.column].kind
    if feature.size and not len(feature.missing):
        for way in ("truncate", "floor32"):
            low, high = feature.intervals.T
            with np.errstate(over="ignore", invalid="ignore"):
                edges = [np.nextafter(low, -np.inf), low, high, np.nextafter(high, np.inf)]
                below, code, top, above = _codes(way, np.array(edges))
            is_exact = ((below < code) & (code == top) & (top < above)).all()
            if is_exact and code[0] >= 0 and code[-1] < _CODE_TABLE_CELLS / table_width:
                return way
    return "search"


def _codes(way: str, values: Array) -> Array:
    codes: Array = np.trunc(values) if way == "truncate" else np.floor(values.astype(np.float32))
    return codes


def _by_vocabulary(
    graph: Graph, schema: Schema, inputs: Inputs, kind: Kind, readings: list[Reading], starts: Array
) -> str:
    """One `LabelEncoder` serves all columns: a value's place plus its column gives a table's cell.

    The cell holds the value's group in that column or else, since places differ, a group of some
    other column, which clipping turns into unseen.
    """
    known: dict[Any, list[tuple[int, int]]] = {}
    for at, reading in enumerate(readings):
        column = schema.columns[reading.feature.column]
        values = (*column.vocabulary, None, column.stand_in)
        groups = (starts[at] + reading.groups).tolist()
        for slot in np.flatnonzero(reading.groups).tolist():
            known.setdefault(values[slot], []).append((at, groups[slot]))

    # Values are in order of their first column, so that their runs of cells never overlap.
    places, cells, place = {}, {}, 1
    for value, uses in known.items():
        places[value] = place
        cells.update({place + at: group for at, group in uses})
        place += uses[-1][0] - uses[0][0] + 1
    table = np.zeros(place + len(readings), np.int32)
    table[list(cells)] = list(cells.values())
    if kind == "string":
        places = {escaped(value): place for value, place in places.items()} | places
    places = places or {schema.columns[readings[0].feature.column].stand_in: 0}  # may not be empty

    keys = {"keys_strings" if kind == "string" else "keys_int64s": list(places)}
    place_of = np.array(list(places.values()))
    found = graph.apply(
        "LabelEncoder", inputs.matrix(kind), **keys, values_int64s=place_of, default_int64=0
    )
    found = graph.apply("Add", found, np.arange(len(readings)))
    found = graph.apply("Gather", graph.table(table, np.int32), found)
    found = graph.apply("Max", found, starts[:-1].astype(np.int32))
    return graph.apply("Min", found, (starts[1:] - 1).astype(np.int32))


def _by_code(graph: Graph, inputs: Inputs, way: str, readings: list[Reading], starts: Array) -> str:
    """Cast numbers to codes, as LightGBM ("truncate") and XGBoost do, and index a table by them."""
    codes = [_codes(way, r.feature.intervals[:, 0]).astype(np.int64) for r in readings]
    used = [np.flatnonzero(reading.groups[:-2]) for reading in readings]
    too_high = max(own[kept].max(initial=0) for own, kept in zip(codes, used, strict=True)) + 1
    missing = too_high + 1
    table = np.zeros((missing + 2, len(readings)), np.int32)  # -1, for too low, is the last row
    for at, reading in enumerate(readings):
        table[codes[at][used[at]], at] = reading.groups[used[at]]
        table[missing, at] = reading.groups[-1]
    table += starts[:-1]

    values = inputs.numbers([reading.feature.column for reading in readings])
    number: Callable[[Any], Any] = np.float64
    if way == "floor32":
        values, number = graph.apply("Floor", graph.cast(values, np.float32)), np.float32
    # What NaN is cast to depends on the processor, so that code is replaced.
    rows = graph.cast(graph.apply("Clip", values, number(-1), number(too_high)), np.int32)
    rows = graph.apply("Where", graph.apply("IsNaN", values), np.int32(missing), rows)
    return graph.apply("GatherElements", graph.table(table, np.int32), rows)


def _by_search(graph: Graph, inputs: Inputs, readings: list[Reading], starts: Array) -> str:
    """Search any intervals with a tree per feature, whose leaves are its groups."""
    ensemble, leaves = Ensemble(), []
    for at, reading in enumerate(readings):
        feature, root = reading.feature, ensemble.add_tree()
        cuts = cuts_around(feature.intervals, feature.missing)
        cuts_kept, groups = steps(cuts, reading.groups[feature.slots(np.append(cuts, np.inf))])
        missing = int(reading.groups[-1])
        leaf_of = {group: ensemble.add_node() for group in sorted({*groups, missing})}
        children = [leaf_of[group] for group in groups]
        ensemble.split(root, inputs.place(feature.column), cuts_kept, children, leaf_of[missing])
        leaves += [(leaf, at, group) for group, leaf in leaf_of.items()]
    found = ensemble.write(graph, inputs.matrix("numeric"), len(readings), *np.array(leaves).T)
    return graph.apply("Add", graph.cast(found, np.int32), starts[:-1].astype(np.int32))
