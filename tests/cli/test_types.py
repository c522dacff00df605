"""How a table is typed for training, where there is no schema to ask."""

import numpy as np
import pandas as pd
import pytest

from gbdtlr_export.cli.parser import build_parser
from gbdtlr_export.cli.training_data import read_whole
from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.from_files.file_labels import checked_labels, find_classes
from gbdtlr_export.inputs.labels import label_indices

NUMBERS = [str(number) for number in range(12)]


def read(*arguments, label=None):
    args = build_parser().parse_args(["train", *map(str, arguments), "--label=", "--out=unused"])
    args.label = label
    return read_whole(args)


def class_indices(column, classes):
    return label_indices(classes, checked_labels(column, classes))


@pytest.fixture
def column(write):
    def column(cells, *flags):
        path = write("y;x\n" + "".join(f"0;{cell}\n" for cell in cells))
        return read(path, *flags, label="y").features["x"]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", " 2", "", "NA", "?"], [1, 2, None, None, None]),
        (["1"] * 30_000 + ["1.5"], [1.0] * 30_000 + [1.5]),
        (["\N{MINUS SIGN}1.5", "2"], [-1.5, 2.0]),
        (["\N{MINUS SIGN}1", "2"], [-1, 2]),
        (["18-24", "25-34", "65+"], ["18-24", "25-34", "65+"]),
        (["1e3", "-inf", ".5"], [1000.0, float("-inf"), 0.5]),
        (["9223372036854775807", "-3"], [2**63 - 1, -3]),
        ([f"{2**64 - 1}", "3"], [2**64 - 1, 3]),
        ([f"{2**63}", "-2", ""], [2**63, 2**64 - 2, None]),
        ([f"{2**64}", "3"], [f"{2**64}", "3"]),
        (["00123", "45"], ["00123", "45"]),
        (["12e45678", "12345678"], ["12e45678", "12345678"]),
        (["True", "False"], [True, False]),
        (["True", "0", "1"], [1.0, 0.0, 1.0]),
        (["10.2.1", "9.0.4"], ["10.2.1", "9.0.4"]),
        (["a ", "NA", "None", "?", "", "NULL"], ["a", "NA", "None", None, None, None]),
        (["", ""], [None, None]),
    ],
)
def test_types(column, cells, values):
    found = column(cells).to_pylist()
    assert (found, list(map(type, found))) == (values, list(map(type, values)))


@pytest.mark.parametrize(
    ("cells", "values"),
    [(["7.0", "8.0", ""], [7, 8, None]), (["1.5", "2"], ["1.5", "2"]), (["1", "x"], ["1", "x"])],
)
def test_categorical_columns(column, cells, values):
    assert repr(column(cells, "--categorical=x").to_pylist()) == repr(values)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ([*NUMBERS, "twelve"], "row 13, column 'x': 'twelve'"),
        ([*NUMBERS, *["unknown"] * 20], "row 13, column 'x': 'unknown'"),
        (["0", "1"] * 9 + ["#DIV/0!"], "row 19"),
        (["0,5", "1,25"], "--decimal"),
        (["$5", "$6"], "row 1"),
        (["0.5", "(1.25)"], "row 2"),
        (["0.5", "1.25-"], "row 2"),
        (["17", "1'250"], "row 2"),
        (["7.0", f"{2**62}.0"], "row 2.*lost digits"),
    ],
)
def test_numbers_never_turn_into_categories_silently(column, cells, cause):
    with pytest.raises(InputError, match=cause):
        column(cells)


def test_a_decimal_comma_rules_out_a_point(column):
    assert column(["0,5", "2"], "--decimal=,").to_pylist() == [0.5, 2]
    with pytest.raises(InputError, match=r"'1\.234'"):
        column(["0,5", "1.234"], "--decimal=,")


def test_na_among_text_is_missing_if_it_is_among_numbers(write):
    table = read(write("n,text\n1,NA\nNA,a\n2,None\n")).features
    assert table.to_pydict() == {"n": [1, None, 2], "text": [None, "a", "None"]}


def test_files_are_typed_together(write):
    paths = [write("a,b\n1,2\n", "1.csv"), write("B;A\nx;1.5\ny;\n", "2.csv")]
    paths.append(write('{"a": 3, "b": null}\n', "3.jsonl"))
    table = read(*paths, "--drop=b").features
    assert table.to_pydict() == {"a": [1, 1.5, None, 3]}
    with pytest.raises(InputError, match=r"4\.csv has no column 'b'"):
        read(paths[0], write("a,c\n1,2\n", "4.csv"))


def test_files_that_hold_a_column_in_different_types(write):
    first = pd.DataFrame({"id": [123456789012, None], "bid": np.float32(0.1), "raw": b"\xff"})
    paths = [write(first.to_parquet(), "1.parquet"), write("id,bid,raw\n123456789012,0.2,a\n")]
    assert read(*paths, "--categorical=id", "--drop=raw").features.to_pydict() == {
        "id": [123456789012, None, 123456789012],
        "bid": [*first["bid"], 0.2],
    }
    with pytest.raises(InputError, match="row 1, column 'raw'"):
        read(*paths)


def test_json_keeps_its_own_types(write):
    path = write(
        '{"id": "123", "day": "2024-01-02", "on": true}\n{"late": 1.5, "ON": false}\n', "rows.jsonl"
    )
    assert read(path).features.to_pydict() == {
        "id": ["123", None],
        "day": ["2024-01-02", None],
        "on": [True, False],
        "late": [None, 1.5],
    }


@pytest.fixture
def labels(write):
    def labels(*cells):
        return read(write("y,x\n" + "".join(f"{cell},0\n" for cell in cells)), label="y").label

    return labels


@pytest.mark.parametrize(
    ("cells", "positive", "classes"),
    [
        (["1", "0", "1"], None, [0, 1]),
        (["1.0", "-1.0", "1"], None, [-1.0, 1.0]),
        (["Yes", "no", " Yes", "yes"], None, ["no", "Yes"]),
        (["TRUE", "FALSE", "TRUE"], None, [False, True]),
        (["click", "skip", "click"], "click", ["skip", "click"]),
        (["yes", "N", "Y", "yes"], None, ["N", "yes"]),
        (["true", "0", "1"], None, [0, 1]),
        (["+1", "-1", "+1"], None, [-1, 1]),
        (["1", "\N{MINUS SIGN}1", "1"], None, [-1, 1]),
        (["Some", "None", "Some"], None, ["None", "Some"]),
    ],
)
def test_classes(labels, cells, positive, classes):
    column = labels(*cells)
    assert repr(find_classes(column, positive)) == repr(classes)
    assert class_indices(column, classes).tolist() == [1, 0, 1, 1][: len(cells)]


def test_an_n_beside_an_f_is_a_class_of_its_own(labels):
    assert find_classes(labels("T", "F", "N"), None) == ["F", "N", "T"]


def test_labels_with_decimal_commas(write):
    column = read(write("y;x\n1,0;2\n0,0;3\n"), "--decimal=,", label="y").label
    assert class_indices(column, find_classes(column, None)).tolist() == [1, 0]


def test_a_row_of_totals_is_no_class_of_text(write):
    path = write("y,x\n" + "yes,1.5\nno,2\n" * 3 + "Total,10.5\n")
    with pytest.raises(InputError, match=r"row 7.*row of totals"):
        read(path, label="y")


def test_yes_and_no_stand_for_a_model_s_ones_and_zeros(labels):
    assert class_indices(labels("yes", "No", "true"), [0, 1]).tolist() == [1, 0, 1]
    with pytest.raises(InputError, match="row 2, column 'y': 'maybe' is not among"):
        class_indices(labels("yes", "maybe"), [0, 1])


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["1", "1"], "two classes"),
        (["1", "0", "1", "1", "3"], "row 5.*row of totals"),
        (["1", "0", ""], "row 3.*no label"),
        (["1", "0", "NA"], "row 3.*no label"),
        (["0.25", "1"], "row 1.*not a class"),
        (["0", "1"] * 9 + ["y"], "row 19"),
    ],
)
def test_faulty_labels(labels, cells, cause):
    column = labels(*cells)
    with pytest.raises(InputError, match=cause):
        class_indices(column, find_classes(column, None))
