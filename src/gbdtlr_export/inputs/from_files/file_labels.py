"""Labels and row weights from a file: the rules of `labels.py`, with errors that name the row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.inputs.arrow import is_text, stored_numbers
from gbdtlr_export.inputs.from_files.file_columns import FileColumn
from gbdtlr_export.inputs.from_files.file_types import typed_alone
from gbdtlr_export.inputs.labels import are_weights, class_position, require_classes, truth_of
from gbdtlr_export.model import Label
from gbdtlr_export.model.arrays import Array


def find_classes(cells: FileColumn, positive: str | None) -> list[Label]:
    """The classes in a training table. Of two, the one whose probability is predicted is last."""
    _require_plain(cells)
    values = typed_alone(cells, advice="Correct that label, or remove its row.")
    if pa.types.is_floating(values.type):
        cells.refuse_any(
            pc.or_(pc.greater(values, pc.floor(values)), pc.is_inf(values)),
            "is not a class. Give --label a column of classes, such as 0 and 1.",
        )
    present = values.filter(pc.invert(values.is_null(nan_is_null=True)))
    if cells.untyped and not (is_text(values) or pa.types.is_boolean(values.type)):
        # Only a label like "1.0" was a float before it was saved. A model's id tells it from 1.
        if pc.match_substring_regex(cells.values.unique(), r"\d[.,]").true_count:
            present = present.cast(pa.float64(), safe=False)
        elif pa.types.is_floating(values.type):
            present = present.cast(pa.int64(), safe=False)
    distinct, counts = pc.value_counts(present).flatten()
    commonest_last = distinct.take(pc.array_sort_indices(counts, "descending")).to_pylist()[::-1]
    classes = sorted(_one_spelling_each([label for label in commonest_last if label != ""]))

    if len(classes) < 2:
        raise InputError(
            f"Column {quoted(cells.name)} holds {listed(classes) or 'no labels'} only, and "
            "training needs two classes. Check --label, or add rows of another class."
        )
    if len(classes) > 2 and not isinstance(classes[0], str):
        _refuse_a_total(cells, values)
    if positive is None:
        return classes[::-1] if list(map(truth_of, classes)) == [True, False] else classes
    if len(classes) > 2 or (chosen := class_position(classes, positive)) < 0:
        raise InputError(f"--positive must be one of two classes; they are {listed(classes)}.")
    return [classes[1 - chosen], classes[chosen]]


def checked_labels(cells: FileColumn, classes: Sequence[Label] | None) -> pa.DictionaryArray:
    """The labels as the file spells them, once each spelling is known to mean one of `classes`."""
    classes = require_classes(classes)
    _require_plain(cells)
    if not cells.untyped:
        values = cells.values if is_text(cells.values) else cells.numbers()
    elif texts := [label for label in classes if isinstance(label, str)]:
        values = cells.text(literal=texts)
    else:
        values = cells.number_text()
    cells.refuse_any(values.is_null(nan_is_null=True), "is no label. Fill it in or remove its row.")
    labels = values.dictionary_encode()
    are_unknown = [class_position(classes, label) < 0 for label in labels.dictionary.to_pylist()]
    cells.refuse_any(
        pa.array(are_unknown).take(labels.indices),
        f"is not among the classes {listed(classes)}. Correct it or --label.",
    )
    return labels


def checked_weights(cells: FileColumn) -> Array:
    values = cells.numbers()
    problem = "is not a weight. Give each row a finite number of zero or more."
    if stored_numbers(values) is None:
        cells.refuse(0, problem)
    weights: Array = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    cells.refuse_any(pa.array(np.invert(are_weights(weights))), problem)
    return weights


def _one_spelling_each(labels: Sequence[Label]) -> list[Label]:
    """Of the labels that mean the same, such as "Yes", "yes" and "Y", the last."""
    spellings = {str(label).casefold(): label for label in labels}
    by_truth = {truth_of(label): label for label in labels}
    # Beside an F, an N is more likely a third class than another word for it.
    is_yes_or_no = None not in by_truth and not spellings.keys() >= {"f", "n"}
    return list(by_truth.values() if is_yes_or_no else spellings.values())


def _refuse_a_total(cells: FileColumn, labels: pa.Array) -> None:
    """A spreadsheet's row of totals would be a class of its own."""
    above, last = labels[:-1], labels[-1]
    if pc.sum(above).as_py() == last.as_py() and not pc.equal(above, last).true_count:
        cells.refuse(len(above), "is the sum of the labels above it. Remove the row of totals.")


def _require_plain(cells: FileColumn) -> None:
    if not is_text(cells.values) and stored_numbers(cells.numbers()) is None:
        cells.refuse(0, "cannot be a label. Give --label a column of numbers or text.")
