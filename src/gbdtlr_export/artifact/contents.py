"""A model as a header and named arrays, and back. Nothing that is read is trusted."""

from itertools import accumulate, chain, islice, pairwise
from typing import Any

import numpy as np

from gbdtlr_export.errors import ModelError
from gbdtlr_export.model import (
    BoostedLeaves,
    Calibration,
    Calibrator,
    Column,
    Curve,
    Feature,
    Forest,
    KeyedTable,
    Model,
    NumericTerm,
    Part,
    Regression,
    Schema,
)
from gbdtlr_export.model.arrays import Array, are_offsets
from gbdtlr_export.model.checks import require, require_within_limit
from gbdtlr_export.model.forest import ROUTING_ARRAYS, STATISTIC_ARRAYS
from gbdtlr_export.model.identity import digest, essentials

# The JSON types of the header's fields. `(A, B)` means a list of one A and one B, and `[A]` a list
# of any number of A.
_HEADER = {"id": str, "parent_id": str | None, "metadata": dict, "model": dict}
_DESCRIPTION = {
    "columns": [(str, str, int)],
    "named": bool,
    "absent_is_missing": bool,
    "features": [(int, str, int, int)],
    "category_terms": int,
    "numeric_terms": [int],
    "link": str,
    "classes": list | None,
    "extra_trees": int,
}
_OPTIONAL = {"tables": [([bool], int, [str])], "calibration": (str, str, bool, [(int, [int])])}
_TRY_UPGRADING = ", which a later release of gbdtlr-export may read"
_SECTION = "section."
_FOREST_ARRAYS = ROUTING_ARRAYS | STATISTIC_ARRAYS
_OUTSIDE_THE_ID = {*STATISTIC_ARRAYS, "gradient_squares"}


def to_contents(model: Model) -> tuple[dict[str, Any], dict[str, Array]]:
    description, arrays = essentials(model)
    arrays |= {name: getattr(model.forest, name) for name in STATISTIC_ARRAYS}
    if model.regression.gradient_squares is not None:
        arrays["gradient_squares"] = model.regression.gradient_squares
    arrays |= {_SECTION + name: array for name, array in model.sections.items()}
    header = {
        "id": model.id,
        "parent_id": model.parent_id,
        "metadata": model.metadata,
        "model": description,
    }
    return header, arrays


def from_contents(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    """Build the model, taking its arrays out of `arrays`.

    This checks that the parts fit together; the model's own classes check what they mean.
    """
    _check_fields(header, _HEADER)
    description = header["model"]
    used = {name: pattern for name, pattern in _OPTIONAL.items() if description.get(name)}
    _check_fields(description, _DESCRIPTION | used)
    names = [name for name in arrays if name.startswith(_SECTION)]
    sections = {name.removeprefix(_SECTION): arrays.pop(name) for name in names}
    given = dict(arrays)

    schema = Schema(
        _columns(description["columns"], arrays),
        description["named"],
        description["absent_is_missing"],
    )
    features = _features(description["features"], arrays)
    tables = _tables(description["tables"], features, arrays) if "tables" in used else ()
    features = features[: len(features) - sum(len(table.parts) for table in tables)]
    in_forest = len(features) - description["category_terms"]
    require(in_forest >= 0, "it has more category terms than features")
    parts = {name: take(arrays, name, dtype, None) for name, dtype in _FOREST_ARRAYS.items()}
    model = Model(
        schema,
        Forest(features[:in_forest], **parts),
        _regression(features[in_forest:], description["numeric_terms"], arrays),
        description["link"],
        link_scale=take(arrays, "link_scale", "<f8", 1).item(),
        classes=description["classes"],
        extra_trees=description["extra_trees"],
        metadata=header["metadata"],
        parent_id=header["parent_id"],
        tables=tables,
        sections=sections,
        calibration=_calibration(description["calibration"], arrays)
        if "calibration" in used
        else None,
    )
    # This is `model.id`, without encoding every category again.
    hashed = {name: given[name] for name in given.keys() - arrays.keys() - _OUTSIDE_THE_ID}
    hashed |= {name: getattr(model.forest, name) for name in ROUTING_ARRAYS}
    if tables:
        hashed["key_numbers"] = np.concatenate([table.numbers.ravel() for table in tables])
    require(digest(description, hashed) == header["id"], "its id is not that of its contents")
    return model


def take(arrays: dict[str, Array], name: str, dtype: str, *shape: int | None) -> Array:
    """Pop an array, which must have this type and shape. None in the shape means any length."""
    require(name in arrays, f"the array {name!r} is absent")
    array = arrays.pop(name)
    require(array.dtype == dtype, f"{name} holds {array.dtype}, not {np.dtype(dtype)}")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    require(fits, f"the shape of {name} does not match the header")
    # NumPy and compiled code would disagree on whether a byte other than 0 or 1 is true.
    require(dtype != "bool" or array.view(np.uint8).max(initial=0) <= 1, f"{name} is not 0 or 1")
    return array


def _columns(entries: list[Any], arrays: dict[str, Array]) -> tuple[Column, ...]:
    require_within_limit("columns", len(entries))
    require_within_limit("categories in one column", max((e[2] for e in entries), default=0))
    string_counts = [size if kind == "string" else 0 for _, kind, size in entries]
    id_counts = [0 if kind == "string" else size for _, kind, size in entries]
    offsets = take(arrays, "string_offsets", "<i8", sum(string_counts) + 1)
    strings = iter(_strings(take(arrays, "string_bytes", "u1", None), offsets))
    ids = iter(take(arrays, "integer_ids", "<i8", sum(id_counts)).tolist())
    return tuple(
        Column(name, kind, tuple(islice(strings if kind == "string" else ids, size)))
        for name, kind, size in entries
    )


def _strings(joined: Array, offsets: Array) -> list[str]:
    require(are_offsets(offsets, len(joined)), "its strings do not cover their bytes")
    # Splitting is faster than slicing, and UTF-8 never holds the byte 0xFF.
    pieces = np.insert(joined, offsets[1:], 0xFF).tobytes().split(b"\xff", len(offsets) - 1)
    try:
        # If the text itself held 0xFF, a separator is left in the last piece, and decoding fails.
        return list(map(bytes.decode, pieces))[:-1]
    except UnicodeDecodeError as error:
        raise ModelError("The model is not valid: a category is not UTF-8.") from error


def _features(entries: list[Any], arrays: dict[str, Array]) -> tuple[Feature, ...]:
    require_within_limit("features", len(entries))

    def spans(name: str, counts: list[int]) -> list[Array]:
        return _runs(take(arrays, name, "<f8", sum(counts), 2), counts)

    intervals = spans("intervals", [e[2] if e[1] == "intervals" else 0 for e in entries])
    missing = spans("missing", [entry[3] for entry in entries])
    return tuple(
        Feature(column, rule, size, intervals[at], missing[at])
        for at, (column, rule, size, _) in enumerate(entries)
    )


def _tables(
    entries: list[Any], features: tuple[Feature, ...], arrays: dict[str, Array]
) -> tuple[KeyedTable, ...]:
    """The keyed tables, whose parts read the last of the features."""
    require_within_limit("keyed tables", len(entries))

    def flat(name: str, dtype: str, counts: list[int]) -> list[Array]:
        return _runs(take(arrays, name, dtype, sum(counts)), counts)

    def matrices(name: str, dtype: str, shapes: list[tuple[int, int]]) -> list[Array]:
        runs = flat(name, dtype, [rows * width for rows, width in shapes])
        return list(map(np.ndarray.reshape, runs, shapes))

    are_grouped = [flag for flags, _, _ in entries for flag in flags]
    require(len(are_grouped) <= len(features), "its keys have more parts than it has features")
    own = features[len(features) - len(are_grouped) :]
    counts = [(f.size + 2) * flag for f, flag in zip(own, are_grouped, strict=True)]
    groups = [run if len(run) else None for run in flat("part_groups", "<i4", counts)]
    parts = _runs(tuple(map(Part, own, groups)), [len(flags) for flags, _, _ in entries])
    keys = matrices("keys", "<i4", [(size, len(flags)) for flags, size, _ in entries])
    numbers = matrices("key_numbers", "<f8", [(size + 1, len(names)) for _, size, names in entries])
    return tuple(map(KeyedTable, parts, keys, numbers, (names for _, _, names in entries)))


def _regression(
    category_terms: tuple[Feature, ...], numeric_columns: list[int], arrays: dict[str, Array]
) -> Regression:
    ranges = take(arrays, "term_ranges", "<f8", len(numeric_columns), 4).tolist()
    terms = tuple(NumericTerm(column, *ranges[at]) for at, column in enumerate(numeric_columns))
    weights = take(arrays, "weights", "<f8", None, None)
    has_squares = "gradient_squares" in arrays
    squares = take(arrays, "gradient_squares", "<f8", *weights.shape) if has_squares else None
    boosted = None
    if "leaf_values" in arrays:
        values = take(arrays, "leaf_values", "<f8", None)
        boosted = BoostedLeaves(values, take(arrays, "leaf_outputs", "<i4", len(values)))
    return Regression(weights, category_terms, terms, squares, boosted)


def _calibration(entry: list[Any], arrays: dict[str, Array]) -> Calibration:
    method, link, in_float32, entries = entry
    sizes = [size for _, own in entries for size in own]
    require_within_limit("outputs", len(sizes))
    points = _runs(take(arrays, "curve_points", "<f8", sum(sizes), 2), sizes)
    curves = _runs(tuple(map(Curve, points)), [len(own) for _, own in entries])
    biases = take(arrays, "calibrator_biases", "<f8", len(entries), None)
    divisors = take(arrays, "calibrator_divisors", "<f8", len(entries)).tolist()
    calibrators = map(Calibrator, (trees for trees, _ in entries), biases, divisors, curves)
    return Calibration(method, link, tuple(calibrators), in_float32)


def _runs(items: Any, counts: list[int]) -> list[Any]:
    return [items[start:stop] for start, stop in pairwise(accumulate(counts, initial=0))]


def _check_fields(fields: dict[str, Any], patterns: dict[str, Any]) -> None:
    for name in sorted(fields.keys() | patterns.keys()):
        require(name in patterns, f"its header has the unknown field {name[:50]!r}{_TRY_UPGRADING}")
        require(name in fields, f"its header lacks the field {name!r}")
        require(_all_match([fields[name]], patterns[name]), f"its header's {name!r} is malformed")


def _all_match(values: list[Any], pattern: Any) -> bool:
    """A field of all records at a time, since there may be a million."""
    kinds = set(map(type, values))
    if isinstance(pattern, list):
        return kinds <= {list} and _all_match(list(chain.from_iterable(values)), pattern[0])
    if isinstance(pattern, tuple):
        are_records = kinds <= {list} and set(map(len, values)) <= {len(pattern)}
        fields = ([record[at] for record in values] for at in range(len(pattern)))
        return are_records and all(map(_all_match, fields, pattern))
    if pattern is int:  # always a count or a position
        return kinds <= {int} and min(values, default=0) >= 0 and max(values, default=0) < 2**31
    return all(issubclass(kind, pattern) for kind in kinds)
