"""Labels and row weights: which class a label means, and which weights are allowed."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import arrow
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.model import Label

_TRUTHS: dict[Label, bool] = dict.fromkeys((1, "yes", "y", "t"), True)
_TRUTHS |= dict.fromkeys((0, "no", "n", "f"), False)


def label_indices(classes: Sequence[Label] | None, y: Any, rows: int | None = None) -> Array:
    """(n,): the position of each label among `classes`. Given `rows`, n must equal it."""
    classes = require_classes(classes)
    distinct, codes = _coded(y, rows)
    indices = np.array([class_position(classes, label) for label in distinct], np.int64)[codes]
    if len(strays := np.flatnonzero(indices < 0)):
        raise InputError(
            f"{len(strays):,} of {len(codes):,} labels are missing or not among the model's "
            f"classes {reprlib.repr(list(classes))}; the first is "
            f"{reprlib.repr(distinct[codes[strays[0]]])}. Correct those rows or leave them out."
        )
    return indices


def class_position(classes: Sequence[Label], label: Any) -> int:
    """Where the one class that this label can mean is, or -1.

    A label may differ from its class in type or letter case: "1" and 1.0 are the class 1. Where
    the two classes are a yes and a no, any other word for yes or no will do too.
    """
    if isinstance(label, np.generic):
        label = label.item()
    if not isinstance(label, Label):
        return -1
    if label in classes:
        return list(classes).index(label)
    is_yes_or_no = len(classes) == 2 and set(map(truth_of, classes)) == {True, False}
    meaning = truth_of if is_yes_or_no else _meaning
    alike = [at for at, known in enumerate(classes) if meaning(known) == meaning(label)]
    return alike[0] if len(alike) == 1 else -1


def truth_of(label: Label) -> bool | None:
    """True for yes, y, true, t and 1; False for their opposites; None for any other label."""
    return _TRUTHS.get(_meaning(label))


def require_classes(classes: Sequence[Label] | None) -> Sequence[Label]:
    if classes is None:
        raise InputError(
            "This model is a regression, so it has no classes to compare labels with. "
            "Use a classifier."
        )
    return classes


def row_weights(sample_weight: Any, rows: int) -> Array | None:
    """(rows,): the weights as float64, or None if there are none."""
    if sample_weight is None:
        return None
    given = one_per_row(sample_weight, "weights", rows)
    advice = "Give each row a finite weight of zero or more."
    try:
        weights = given.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A weight is not a number ({error}). {advice}") from None
    if len(strays := weights[~are_weights(weights)]):
        raise InputError(f"A weight is {strays[0]}. {advice}")
    return weights


def are_weights(values: Array) -> Array:
    return np.isfinite(values) & (values >= 0)


def one_per_row(values: Any, what: str, rows: int | None = None) -> Array:
    """A list, array, series or one-column table as a flat array."""
    # A list goes in as objects, or NumPy would turn [1, "a"] into text.
    array = np.asarray(values, object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        given = f"the shape {array.shape}" if array.ndim else reprlib.repr(values)
        raise InputError(f"The {what} must be one value per row, not {given}.")
    if rows is not None and len(array) != rows:
        raise InputError(f"There are {len(array):,} {what} for {rows:,} rows. Give one per row.")
    return array


def _coded(y: Any, rows: int | None) -> tuple[Sequence[Any], Array]:
    """The distinct labels, and each row's position among them, so that each is matched once."""
    if arrow.is_dictionary(y) and hasattr(y, "indices") and not y.null_count:
        return y.dictionary.to_pylist(), one_per_row(y.indices, "labels", rows)
    labels = one_per_row(y, "labels", rows)
    if labels.dtype.kind in "iu" and len(labels) and 0 <= labels.min() <= labels.max() < 256:
        return range(labels.max().item() + 1), labels
    if labels.dtype.kind == "b":
        return (False, True), labels.astype(np.uint8)
    if labels.dtype.kind in "iuf":
        distinct = np.unique(labels)
        return distinct.tolist(), np.searchsorted(distinct, labels)
    values = labels.tolist()
    codes = {label: code for code, label in enumerate(set(values))}
    return list(codes), np.fromiter(map(codes.__getitem__, values), np.int64, len(values))


def _meaning(label: Label) -> Label:
    if not isinstance(label, str):
        return label
    text = label.strip().casefold()
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text, text)
