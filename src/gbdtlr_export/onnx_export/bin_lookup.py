"""The operators that turn raw values into bin numbers.

For a single row, one operator takes as long as several trees. So all the features that are looked
up by the same method go through one short chain of operators together.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gbdtlr_export.model import Feature, Kind, Schema
from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.model.codes import Rounding
from gbdtlr_export.onnx_export.binned_features import BinnedFeature
from gbdtlr_export.onnx_export.description import escaped
from gbdtlr_export.onnx_export.ensemble import Ensemble, cuts_around, drop_idle_cuts
from gbdtlr_export.onnx_export.graph import Graph
from gbdtlr_export.onnx_export.interface import Inputs

_MOST_CODES = 2**20  # in the direct look-up of all features together


@dataclass(frozen=True)
class Bins:
    """An int32 (rows, features) tensor of bins, which are numbered through all the features."""

    tensor: str
    features: list[BinnedFeature]

    def coarsen(self, graph: Graph, parts: dict[BinnedFeature, BinnedFeature]) -> "Bins":
        """Map these bins to coarser ones. Each key of `parts` has some of its value's splits."""
        starts = bin_offsets(list(parts))[:-1]
        by_slot = [start + part.bins for start, part in zip(starts, parts, strict=True)]
        return Bins(self.translate(graph, list(parts.values()), by_slot, np.int32), list(parts))

    def translate(
        self, graph: Graph, features: list[BinnedFeature], by_slot: list[Array], dtype: Any
    ) -> str:
        """(rows, features): for each of these, a whole number that goes by its bin's slots."""
        place_of = {binned: place for place, binned in enumerate(self.features)}
        places = [place_of[binned] for binned in features]
        maps = [numbers[binned.examples] for binned, numbers in zip(features, by_slot, strict=True)]
        shifts = bin_offsets(features)[:-1] - bin_offsets(self.features)[places]
        entries = graph.apply("Add", graph.columns(self.tensor, places), shifts.astype(np.int32))
        return graph.apply("Gather", graph.compact_constant(np.concatenate(maps), dtype), entries)


def look_up(graph: Graph, schema: Schema, inputs: Inputs, features: list[BinnedFeature]) -> Bins:
    """Find each row's bin in each feature."""
    methods: dict[str, Callable[[list[BinnedFeature], Array], str]] = {
        "string": partial(_by_vocabulary, graph, schema, inputs, "string"),
        "integer": partial(_by_vocabulary, graph, schema, inputs, "integer"),
        "truncate": partial(_by_code, graph, inputs, "truncate"),
        "floor32": partial(_by_code, graph, inputs, "floor32"),
        "search": partial(_by_search, graph, inputs),
    }
    chosen = [_method_for(binned.feature, schema, len(features)) for binned in features]
    tensors: list[str] = []
    found: list[BinnedFeature] = []
    for name, method in methods.items():
        alike = [binned for binned, own in zip(features, chosen, strict=True) if own == name]
        if alike:
            tensors.append(method(alike, bin_offsets(found + alike)[len(found) :]))
            found += alike
    return Bins(graph.join(tensors), found)


def bin_offsets(features: list[BinnedFeature]) -> Array:
    """Each feature's first bin number, and the end of the last."""
    return offsets_of([len(binned.examples) for binned in features])


def _method_for(feature: Feature, schema: Schema, feature_count: int) -> str:
    if feature.rule == "vocabulary":
        return schema.columns[feature.column].kind
    if feature.rounding and feature.typical_values()[-1] < _MOST_CODES / feature_count:
        return feature.rounding
    return "search"


def _by_vocabulary(
    graph: Graph,
    schema: Schema,
    inputs: Inputs,
    kind: Kind,
    features: list[BinnedFeature],
    starts: Array,
) -> str:
    """Look up all string columns, or all id columns, with one `LabelEncoder`.

    It gives each known value an offset, and the value's bin in column `c` is `lookup[offset + c]`.
    If that column does not know the value, the entry is empty or holds a bin of another column.
    Clipping to the column's own range of bins turns either into unseen.
    """
    known: dict[Any, list[tuple[int, int]]] = {}  # each value's columns, with its bin in each
    for at, binned in enumerate(features):
        column = schema.columns[binned.feature.column]
        values = (*column.vocabulary, None, column.stand_in)
        bins = (starts[at] + binned.bins).tolist()
        for slot in np.flatnonzero(binned.bins).tolist():
            known.setdefault(values[slot], []).append((at, bins[slot]))

    # Values are in order of their first column, so their entries never overlap.
    offsets, entries, offset = {}, {}, 1
    for value, uses in known.items():
        offsets[value] = offset
        entries.update({offset + at: bin_ for at, bin_ in uses})
        offset += uses[-1][0] - uses[0][0] + 1
    lookup = np.zeros(offset + len(features), np.int32)
    lookup[list(entries)] = list(entries.values())
    if kind == "string":
        offsets = {escaped(value): offset for value, offset in offsets.items()} | offsets
    # The operator needs at least one key.
    offsets = offsets or {schema.columns[features[0].feature.column].stand_in: 0}

    keys = {"keys_strings" if kind == "string" else "keys_int64s": list(offsets)}
    labels = np.array(list(offsets.values()))
    found = graph.apply(
        "LabelEncoder", inputs.matrix(kind), **keys, values_int64s=labels, default_int64=0
    )
    found = graph.apply("Add", found, np.arange(len(features)))
    found = graph.apply("Gather", graph.compact_constant(lookup, np.int32), found)
    found = graph.apply("Max", found, starts[:-1].astype(np.int32))
    return graph.apply("Min", found, (starts[1:] - 1).astype(np.int32))


def _by_code(
    graph: Graph, inputs: Inputs, rounding: Rounding, features: list[BinnedFeature], starts: Array
) -> str:
    """Round numbers to codes as the training library does, and index a matrix of bins by them."""
    by_code = [
        np.trim_zeros(binned.bins[binned.feature.code_slots(_MOST_CODES).slots], "b")
        for binned in features
    ]
    # After the codes' rows come three more: for higher codes, for NaN, and for the index -1.
    too_high = max(1, *map(len, by_code))
    missing = too_high + 1
    lookup = np.zeros((missing + 2, len(features)), np.int32)
    for at, (binned, bins) in enumerate(zip(features, by_code, strict=True)):
        lookup[: len(bins), at] = bins
        lookup[missing, at] = binned.bins[-1]
    lookup += starts[:-1]

    values = inputs.numbers([binned.feature.column for binned in features])
    number: Callable[[Any], Any] = np.float64
    if rounding == "floor32":
        values, number = graph.apply("Floor", graph.cast(values, np.float32)), np.float32
    # The cast truncates. What it makes of NaN depends on the processor, so that is replaced.
    rows = graph.cast(graph.apply("Clip", values, number(-1), number(too_high)), np.int32)
    rows = graph.apply("Where", graph.apply("IsNaN", values), np.int32(missing), rows)
    return graph.apply("GatherElements", graph.compact_constant(lookup, np.int32), rows)


def _by_search(graph: Graph, inputs: Inputs, features: list[BinnedFeature], starts: Array) -> str:
    """Search any intervals with one tree for each feature, whose leaves are its bins."""
    ensemble, leaves = Ensemble(), []
    for at, binned in enumerate(features):
        feature, root = binned.feature, ensemble.add_tree()
        cuts = cuts_around(feature.intervals, feature.missing)
        cuts_kept, bins = drop_idle_cuts(cuts, binned.bins[feature.slots(np.append(cuts, np.inf))])
        missing = int(binned.bins[-1])
        leaf_of = {bin_: ensemble.add_node() for bin_ in sorted({*bins, missing})}
        children = [leaf_of[bin_] for bin_ in bins]
        ensemble.split(root, inputs.place(feature.column), cuts_kept, children, leaf_of[missing])
        leaves += [(leaf, at, bin_) for bin_, leaf in leaf_of.items()]
    found = ensemble.write(graph, inputs.matrix("numeric"), len(features), *np.array(leaves).T)
    return graph.apply("Add", graph.cast(found, np.int32), starts[:-1].astype(np.int32))
