"""Labels and row weights, as files spell them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.cli.tables.cells import AMBIGUOUS_NULLS, Cells
from gbdtlr_export.cli.tables.inference import as_numbers
from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.inputs.labels import label_indices
from gbdtlr_export.model import Label
from gbdtlr_export.model.arrays import Array

_TRUTHS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True)
_TRUTHS |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False)


def find_classes(cells: Cells, positive: str | None) -> list[Label]:
    """The classes in a training table. Of two, the one whose probability is predicted is last."""
    _require_plain(cells)
    values = as_numbers(cells, advice="Correct that label, or remove its row.")
    if values is None:
        values = cells.text(AMBIGUOUS_NULLS)
    distinct, counts = pc.value_counts(values.drop_null()).flatten()
    classes: list[Label] = distinct.take(pc.array_sort_indices(counts, "descending")).to_pylist()
    if pa.types.is_floating(values.type):
        cells.refuse_any(
            pc.or_(pc.not_equal(values, pc.floor(values)), pc.is_inf(values)),
            "is not a class. Give --label a column of classes, such as 0 and 1.",
        )
        classes = list(map(int, classes))
    # "Yes" and "yes" are one class, under its commonest spelling.
    classes = sorted({str(label).casefold(): label for label in reversed(classes)}.values())

    if len(classes) < 2:
        raise InputError(
            f"Column {quoted(cells.name)} holds {listed(classes) or 'no labels'} only, and "
            "training needs two classes. Check --label, or add rows of another class."
        )
    if positive is not None:
        chosen = _class_of(positive, classes)
        if len(classes) > 2 or chosen is None:
            raise InputError(f"--positive must be one of two classes; they are {listed(classes)}.")
        return [classes[1 - chosen], classes[chosen]]
    if _truths(classes) == [True, False]:
        classes.reverse()
    return classes


def class_indices(cells: Cells, classes: Sequence[Label] | None) -> Array:
    """Each row's position among `classes`."""
    if classes is None:
        raise InputError("This model is a regression, so it has no labels. Use a classifier.")
    _require_plain(cells)
    values = cells.text([str(label) for label in classes]) if cells.untyped else cells.values
    cells.refuse_any(values.is_null(nan_is_null=True), "is no label. Fill it in or remove its row.")
    encoded = values.dictionary_encode()
    found = [_class_of(label, classes) for label in encoded.dictionary.to_pylist()]
    indices = pa.array(found, pa.int64()).take(encoded.indices)
    cells.refuse_any(
        indices.is_null(), f"is not among the classes {listed(classes)}. Correct it or --label."
    )
    return np.asarray(indices)


def weights_of(cells: Cells) -> Array:
    values = cells.numbers()
    problem = "is not a weight. Give each row a finite number of zero or more."
    if not _is_number(values):
        cells.refuse(0, problem)
    weights = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    cells.refuse_any(pa.array(~(np.isfinite(weights) & (weights >= 0))), problem)
    return np.asarray(weights)


def _class_of(label: Label, classes: Sequence[Label]) -> int | None:
    try:
        return int(label_indices(classes, [label])[0])
    except InputError:
        known, (truth,) = _truths(classes), _truths([label])
        is_yes_or_no = len(known) == 2 and set(known) == {True, False} and truth is not None
        return known.index(truth) if is_yes_or_no else None


def _truths(labels: Sequence[Label]) -> list[bool | None]:
    return [_TRUTHS.get(str(label).casefold()) for label in labels]


def _require_plain(cells: Cells) -> None:
    if not (cells.is_text or _is_number(cells.numbers())):
        cells.refuse(0, "cannot be a label. Give --label a column of numbers or text.")


def _is_number(values: pa.Array) -> bool:
    return bool(pa.types.is_primitive(values.type) and not pa.types.is_temporal(values.type))
