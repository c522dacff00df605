"""Reading a .cbm file: a FlatBuffer for the trees, and then one for each counter's table.

It is also how a fitted model is read, since its JSON is slow and leaves some things out.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from gbdtlr_export.importers.catboost.document import (
    COUNTER_KINDS,
    NAN_TREATMENTS,
    NO_KEY,
    CategoryColumn,
    Combination,
    Counter,
    Document,
    DocumentTree,
    NumberColumn,
    Reading,
    Tally,
    check_depths,
    refuse_text,
    symmetric_tree,
)
from gbdtlr_export.importers.catboost.flatbuffer import Record
from gbdtlr_export.importers.refusals import refuse_unknown
from gbdtlr_export.model.arrays import Array, are_offsets, offsets_of
from gbdtlr_export.model.checks import require, require_within_limit

MAGIC = b"CBM1"
_VERSION = "FlabuffersModel_v1"  # sic
_TALLIES = "static_provider_v1"

# The fields of each kind of record.
_CORE = ("version", "model", "info", "parts")
_MODEL = (
    *("outputs", "tests", "sizes", "starts", "categories", "numbers", "one_hot", "counters"),
    *("values", "weights", "steps", "node_leaves", "text", "estimated", "scale", "old_bias"),
    *("bias", "repacked_tests", "embedding"),
)
_NUMBER = ("has_nans", "index", "position", "borders", "name", "nan_treatment")
_CATEGORY = ("index", "position", "name", "is_used")
_TEXT = ("index", "position", "name", "more", "yet_more")
_ONE_HOT = ("index", "hashes", "texts")
_COUNTER = ("recipe", "borders")
_RECIPE = ("base", "target_border", "prior_above", "prior_below", "shift", "scale")
_BASE = ("combination", "kind", "target_classifier")
_COMBINATION = ("categories", "numbers", "one_hot")
_TALLY = ("base", "cells", "counts", "denominator", "classes")

_CELL = np.dtype([("key", "<u8"), ("row", "<u4")])

_Base = tuple[Combination, str, int]


class _Chunks:
    """The file as runs of bytes, each after its size."""

    def __init__(self, data: bytes) -> None:
        self._rest = memoryview(data)[len(MAGIC) :]

    def size(self) -> int:
        size = int.from_bytes(self._take(4), "little")
        return int.from_bytes(self._take(8), "little") if size == 2**32 - 1 else size

    def record(self, fields: tuple[str, ...]) -> Record:
        return Record.root(self._take(self.size()), fields)

    def _take(self, size: int) -> memoryview:
        require(size <= len(self._rest), "it ends too soon")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken


def read_binary(data: bytes) -> Document:
    chunks = _Chunks(data)
    core = chunks.record(_CORE)
    refuse_unknown("the CatBoost format", [core.text("version")], [_VERSION])
    model = core.record("model", _MODEL)
    for kind in ("text", "embedding"):
        listed = model.records(kind, _TEXT)
        refuse_text((each.text("name") or _position(each) for each in listed), kind)
    parts = core.texts("parts")
    refuse_unknown("a CatBoost model with the part", parts, [_TALLIES])

    one_hot = {_index(each): each.array("hashes") for each in model.records("one_hot", _ONE_HOT)}
    numbers = {_index(each): _number(each) for each in model.records("numbers", _NUMBER)}
    categories = {
        _index(each): CategoryColumn(
            _position(each), each.text("name"), list(map(int, one_hot.get(_index(each), ())))
        )
        for each in model.records("categories", _CATEGORY)
    }

    def base_of(owner: Record) -> _Base:
        return _base(owner.record("base", _BASE), numbers, categories)

    tables = [chunks.record(_TALLY) for _ in range(chunks.size() if parts else 0)]
    tallies = {base_of(table): table for table in tables}
    counters = [_counter(each, base_of, tallies) for each in model.records("counters", _COUNTER)]
    bias = model.array("bias", "<f8")
    return Document(
        list(numbers.values()),
        list(categories.values()),
        counters,
        _trees(model),
        model.number("scale", "<f8", 1.0),
        bias if len(bias) else np.array([model.number("old_bias", "<f8", 0.0)]),
        {pair.text("key"): pair.text("value") for pair in core.records("info", ("key", "value"))},
    )


def _index(column: Record) -> int:
    """Its place among the columns of its kind."""
    return int(column.number("index", default=-1))


def _position(column: Record) -> int:
    return int(column.number("position", default=-1))


def _named(what: str, number: int, names: tuple[str, ...]) -> str:
    refuse_unknown(f"CatBoost's {what} number", [number], range(len(names)))
    return names[number]


def _number(column: Record) -> NumberColumn:
    treatment = _named("treatment of NaN", column.number("nan_treatment", "u1"), NAN_TREATMENTS)
    is_above = bool(column.number("has_nans", "u1")) and treatment == "AsTrue"
    borders = column.array("borders", "<f4")
    return NumberColumn(_position(column), column.text("name"), borders, is_above)


def _base(
    base: Record, numbers: dict[int, NumberColumn], categories: dict[int, CategoryColumn]
) -> _Base:
    """What tells one table from another."""
    elements = base.record("combination", _COMBINATION)
    above = elements.array("numbers", "<i4,<f4").tolist()
    equal = elements.array("one_hot", "<i4,<i4").tolist()
    combination = (
        *(Reading("category", categories[at].position) for at in elements.array("categories")),
        *(Reading("number", numbers[at].position, border) for at, border in above),
        *(Reading("one_hot", categories[at].position, hash_) for at, hash_ in equal),
    )
    kind = _named("counter", base.number("kind", "u1"), COUNTER_KINDS)
    return combination, kind, base.number("target_classifier")


def _counter(
    counter: Record, base_of: Callable[[Record], _Base], tallies: dict[_Base, Record]
) -> Counter:
    recipe = counter.record("recipe", _RECIPE)
    combination, kind, _ = base = base_of(recipe)
    require(base in tallies, "a counter has no table")
    return Counter(
        combination,
        kind,
        _tally(tallies[base], kind),
        recipe.number("target_border"),
        (recipe.number("prior_above", "<f4"), recipe.number("prior_below", "<f4", 1)),
        recipe.number("shift", "<f4"),
        recipe.number("scale", "<f4", 1),
        counter.array("borders", "<f4"),
    )


def _tally(table: Record, kind: str) -> Tally:
    cells, words = table.array("cells", "u1").view(_CELL), table.array("counts", "u1").view("<i4")
    cells = cells[cells["key"] != NO_KEY]
    if kind.endswith("MeanValue"):
        counts = np.column_stack((words[::2].view("<f4"), words[1::2]))
    else:
        counts = words.reshape(-1, table.number("classes") if kind in ("Borders", "Buckets") else 1)
    return Tally(cells["key"], counts[cells["row"]], table.number("denominator"))


def _trees(model: Record) -> list[DocumentTree]:
    tests, sizes, outputs = model.array("tests"), model.array("sizes"), model.number("outputs")
    require_within_limit("trees", len(sizes))
    starts, steps = offsets_of(sizes), model.array("steps", "<u2,<u2")
    require(are_offsets(starts, len(tests)), "trees do not cover the splits")
    require(outputs > 0, "it has no outputs")
    values, weights = (
        model.array("values", "<f8").reshape(-1, outputs),
        model.array("weights", "<f8"),
    )
    weights = weights if len(weights) else np.zeros(len(values))
    require(len(weights) == len(values), "its weights are not one per leaf")
    if len(steps):
        leaves = model.array("node_leaves", "<u4") // outputs
        nodes = list(zip(steps.tolist(), tests.tolist(), leaves.tolist(), strict=True))
        return [_stepped_tree(nodes[start:end], values, weights) for start, end in pairwise(starts)]
    check_depths(sizes.tolist())
    ends = np.cumsum(2 ** sizes.astype(np.int64))
    require(ends[-1] == len(values), "its values are not one per leaf")
    by_tree = (
        np.split(tests, starts[1:-1]),
        np.split(values, ends[:-1]),
        np.split(weights, ends[:-1]),
    )
    return list(map(symmetric_tree, *by_tree))


def _stepped_tree(nodes: list[Any], values: Array, weights: Array) -> DocumentTree:
    """A node has a step to each child. A step of zero leads to a leaf that the node holds."""
    rows, own_leaves = [], list[tuple[int, ...]]()
    for at, (steps, test, leaf) in enumerate(nodes):
        require(at + max(steps) < len(nodes), "a child is out of range")
        children = [at + step if step else len(nodes) + len(own_leaves) for step in steps]
        rows.append((*children, test, -1) if any(steps) else (-1, -1, 0, leaf))
        if any(steps) and not all(steps):
            own_leaves.append((-1, -1, 0, leaf))
    left, right, test, leaves = np.array(rows + own_leaves).T
    first, end = leaves[left < 0].min(), leaves.max() + 1
    return DocumentTree(left, right, test, leaves - first, values[first:end], weights[first:end])
