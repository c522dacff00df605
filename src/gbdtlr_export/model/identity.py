"""A model's canonical form: the bytes behind its id, and the core of its saved file.

Saved models carry their ids, so this form must never change for a model that it can express.
What a later format adds is therefore left out wherever a model does not use it.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from gbdtlr_export.model.arrays import Array, batch_bounds, offsets_of
from gbdtlr_export.model.forest import ROUTING_ARRAYS

if TYPE_CHECKING:
    from gbdtlr_export.model.model import Model

_MOST_FORMAT_1_WEIGHTS = 250_000_000
_WEIGHTS_AT_A_TIME = 2**16


def essentials(model: "Model") -> tuple[dict[str, Any], dict[str, Array]]:
    """All that decides a prediction: a JSON header without floats, and little-endian arrays.

    Float class labels are the one exception; JSON writes them in their shortest exact form.
    """
    columns, regression, features = model.schema.columns, model.regression, model.all_features
    texts = [text.encode() for c in columns if c.kind == "string" for text in c.vocabulary]
    ids = [value for c in columns if c.kind == "integer" for value in c.vocabulary]
    header = {
        "columns": [[c.name, c.kind, len(c.vocabulary)] for c in columns],
        "named": bool(model.schema.named),
        "absent_is_missing": bool(model.schema.absent_is_missing),
        "features": [[int(f.column), f.rule, int(f.size), len(f.missing)] for f in features],
        "category_terms": len(regression.category_terms),
        "numeric_terms": [int(term.column) for term in regression.numeric_terms],
        "link": model.link,
        "classes": None if model.classes is None else list(model.classes),
        "extra_trees": int(model.extra_trees),
    }
    no_intervals = np.empty((0, 2))
    ranges = [(term.low, term.high, term.center, term.scale) for term in regression.numeric_terms]
    arrays = {name: getattr(model.forest, name) for name in ROUTING_ARRAYS} | {
        "string_bytes": np.frombuffer(b"".join(texts), np.uint8),
        "string_offsets": offsets_of(list(map(len, texts))).astype("<i8"),
        "integer_ids": np.array(ids, "<i8"),
        "intervals": np.vstack([no_intervals, *(f.intervals for f in features)], dtype="<f8"),
        "missing": np.vstack([no_intervals, *(f.missing for f in features)], dtype="<f8"),
        "term_ranges": np.array(ranges, "<f8").reshape(-1, 4),
        "weights": regression.weights,
        "link_scale": np.array([model.link_scale], "<f8"),
    }
    if regression.boosted:
        arrays["leaf_values"] = regression.boosted.values
        arrays["leaf_outputs"] = regression.boosted.outputs
    if tables := model.tables:
        header["tables"] = [
            [[part.groups is not None for part in table.parts], table.size, list(table.names)]
            for table in tables
        ]
        groups = [
            part.groups for table in tables for part in table.parts if part.groups is not None
        ]
        arrays["part_groups"] = np.concatenate([np.empty(0, "<i4"), *groups])
        arrays["keys"] = np.concatenate([table.keys.ravel() for table in tables])
        arrays["key_numbers"] = np.concatenate([table.numbers.ravel() for table in tables])
    if calibration := model.calibration:
        sizes = [[int(c.trees), [len(v.points) for v in c.curves]] for c in calibration.calibrators]
        in_float32 = bool(calibration.in_float32)
        header["calibration"] = [calibration.method, calibration.link, in_float32, sizes]
        arrays["calibrator_biases"] = calibration.biases
        arrays["calibrator_divisors"] = calibration.divisors
        arrays["curve_points"] = np.vstack([curve.points for curve in calibration.curves])
    return header, arrays


def digest(header: dict[str, Any], arrays: dict[str, Array]) -> str:
    """SHA-256 of the compact, key-sorted JSON `[header, shapes]`, then of the arrays by name.

    A booster's leaves count as the rows of `weights` that format 1 made of them, if it could.
    """
    shapes = {name: [array.dtype.name, *array.shape] for name, array in arrays.items()}
    rows = 1 + len(arrays.get("leaf_values", ()))
    outputs = arrays["weights"].shape[1] if rows > 1 else 0
    as_format_1 = 0 < rows * outputs <= _MOST_FORMAT_1_WEIGHTS
    if as_format_1:
        shapes["weights"][1] = rows
        del shapes["leaf_values"], shapes["leaf_outputs"]
    text = json.dumps([header, shapes], sort_keys=True, separators=(",", ":"))
    hashed = hashlib.sha256(text.encode())
    for name in sorted(shapes):
        hashed.update(arrays[name].tobytes())
        if name == "weights" and as_format_1:
            for block in _leaf_rows(arrays["leaf_values"], arrays["leaf_outputs"], outputs):
                hashed.update(block.data)
    return hashed.hexdigest()


def _leaf_rows(values: Array, served: Array, outputs: int) -> Iterator[Array]:
    for start, stop in batch_bounds(len(values), _WEIGHTS_AT_A_TIME // outputs):
        block = np.zeros((stop - start, outputs), "<f8")
        block[np.arange(stop - start), served[start:stop]] = values[start:stop]
        yield block
