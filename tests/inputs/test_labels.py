import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.labels import label_indices, row_weights

CONTAINERS = [list, np.array, pd.Series, pd.DataFrame, pd.Categorical, pl.Series, pa.array]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("classes", "y"),
    [
        ((0, 1), [1, 0, 1]),
        ((0, 1), [1.0, 0.0, 1.0]),
        ((0, 1), [True, False, True]),
        ((0, 1), ["1", "0", "1.0"]),
        ((7, -1), [-1, 7, -1]),
        (("0", "1"), [1, 0, 1]),
        ((False, True), ["true", "False", "1"]),
        (("no", "yes"), ["yes", "no", " YES"]),
        ((0, 1), ["yes", "No", "T"]),
        (("n", "y"), [1, 0, 1]),
        (("no", "yes"), [True, False, True]),
        (("a", "A"), ["A", "a", "A"]),
        ((2**53, 2**53 + 1), [str(2**53 + 1), str(2**53), str(2**53 + 1)]),
    ],
)
def test_labels_find_their_classes(container, classes, y):
    assert label_indices(classes, container(y), 3).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("classes", "y", "message"),
    [
        ((0, 1), [0, 2, 2], r"2 of 3 labels .* \[0, 1\]; the first is 2"),
        ((0, 1), np.array([0, np.nan, 1]), "the first is nan"),
        ((0, 1), [0, None, 1], "the first is None"),
        (("a", "b"), pd.Series(["a", pd.NA, "b"], dtype="string"), "the first is <NA>"),
        (("ab", "AB"), ["ab", "AB", "Ab"], "the first is 'Ab'"),
        ((0, 1, 2), ["0", "yes", "1"], "the first is 'yes'"),
        (("F", "M"), ["F", "no", "M"], "the first is 'no'"),
        ((0, 1), pa.array(["0", "x", "1"]).dictionary_encode(), "the first is 'x'"),
        ((0, 1), [0, 1], "2 labels for 3 rows"),
        ((0, 1), np.zeros((3, 2)), r"not the shape \(3, 2\)"),
        ((0, 1), "click", "one value per row, not 'click'"),
        (None, [0, 1, 0], "regression"),
    ],
)
def test_bad_labels_are_named(classes, y, message):
    with pytest.raises(InputError, match=message):
        label_indices(classes, y, 3)


def test_weights_become_floats():
    assert row_weights(None, 2) is None
    assert row_weights(pa.array([0, 3]), 2).tolist() == [0.0, 3.0]


@pytest.mark.parametrize("weights", [[1, -1], [1, np.inf], [1, None], [1, "heavy"], [1]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weight"):
        row_weights(weights, 2)
