"""Checking what comes with labelled rows: their labels and their weights."""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.model import Label


def label_indices(classes: Sequence[Label] | None, y: Any, rows: int | None = None) -> Array:
    """(n,): the position of each label among `classes`. Given `rows`, n must equal it.

    A label read from a file may differ from its class in type or letter case: "1" and 1.0 are the
    class 1, and "true" is the class True.
    """
    if classes is None:
        raise InputError(
            "This model is a regression, so it has no classes to compare labels with. "
            "Use a classifier."
        )
    labels = one_per_row(y, "labels", rows)
    if labels.dtype.kind in "biu" and len(labels) and 0 <= labels.min() <= labels.max() < 256:
        found = np.array([_position(classes, label) for label in range(labels.max().item() + 1)])
        indices = found.take(labels)
    elif labels.dtype.kind in "biuf":
        distinct = np.unique(labels)
        found = np.array([_position(classes, label) for label in distinct.tolist()], np.int64)
        indices = found[np.searchsorted(distinct, labels)]
    else:
        values = labels.tolist()
        positions = {label: _position(classes, label) for label in set(values)}
        indices = np.fromiter(map(positions.__getitem__, values), np.int64, len(values))
    if len(strays := np.flatnonzero(indices < 0)):
        raise InputError(
            f"{len(strays):,} of {len(labels):,} labels are missing or not among the model's "
            f"classes {reprlib.repr(list(classes))}; the first is "
            f"{reprlib.repr(labels.item(strays[0]))}. Correct those rows or leave them out."
        )
    return indices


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
    if len(strays := weights[~(np.isfinite(weights) & (weights >= 0))]):
        raise InputError(f"A weight is {strays[0]}. {advice}")
    return weights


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


def _position(classes: Sequence[Label], label: Any) -> int:
    """Where the one class that this label can mean is, or -1."""
    if isinstance(label, np.generic):
        label = label.item()
    if not isinstance(label, Label):
        return -1
    if label in classes:
        return list(classes).index(label)
    alike = [at for at, known in enumerate(classes) if _meaning(known) == _meaning(label)]
    return alike[0] if len(alike) == 1 else -1


def _meaning(label: Label) -> Label:
    if not isinstance(label, str):
        return label
    text = label.strip().casefold()
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text, text)
