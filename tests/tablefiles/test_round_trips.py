"""Files to Arrow and back, with no rule about values in between."""

import csv
import datetime
import gzip
import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gbdtlr_export.errors import InputError
from gbdtlr_export.tablefiles.formats import ReadOptions
from gbdtlr_export.tablefiles.opening import open_file
from gbdtlr_export.tablefiles.writing import Writer

TEXTS = ["00123", " NA ", 'a "b", c', "two\nlines", "tab\there", "点击", "2024-01-02", None]


def opened(path, sep=","):
    def start(previews):
        return sep, 0, 1, previews[sep][0]

    return open_file(str(path), ReadOptions(), start, str(path.parent))


def columns(file, positions):
    batches = [batch.columns for batch in file.read(positions)]
    return [pa.chunked_array(parts).to_pylist() for parts in zip(*batches, strict=True)]


def written(path, names, *batches):
    writer = Writer(path.name, names)
    writer.write(map(writer.prepare, batches), path)
    return path


@pytest.mark.parametrize("name", ["a.csv", "a.tsv.gz", "a.jsonl", "a.jsonl.gz", "a.parquet"])
def test_text_comes_back_as_it_was(tmp_path, name):
    names, others = ["a.b", 'c, "d"'], list("stuvwxyz")
    batches = [[pa.array(TEXTS[at : at + 2]), pa.array(others[at : at + 2])] for at in (0, 2, 4, 6)]
    file = opened(written(tmp_path / name, names, *batches), "\t" if "tsv" in name else ",")
    assert file.names == names
    assert columns(file, [1, 0]) == [others, TEXTS]
    assert sum(len(batch.is_empty) for batch in file.read([])) == len(TEXTS)


def test_values_of_any_type_are_written_as_text(tmp_path):
    values = [None, True, Decimal("1.50"), datetime.date(2024, 1, 2), [1, 2], {"a": 1}, b"\xff"]
    names, batch = list("abcdefg"), [pa.array([value]) for value in values]
    _, row = csv.reader(io.StringIO(written(tmp_path / "a.csv", names, batch).read_text()))
    assert row == ["", "true", "1.50", "2024-01-02", "[1, 2]", "{'a': 1}", r"\xFF"]
    record = json.loads(written(tmp_path / "a.jsonl", names, batch).read_text())
    assert list(record.values())[:6] == [None, True, 1.5, "2024-01-02", [1, 2], {"a": 1}]


def test_json_lines_take_any_names(tmp_path):
    names = ["batch", "Prediction", "prediction", "c0", "it's"]
    path = written(tmp_path / "a.jsonl", names, [pa.array([at]) for at in range(5)])
    assert json.loads(path.read_text()) == {name: at for at, name in enumerate(names)}


def test_a_name_that_promises_gzip_gets_it(tmp_path):
    path = written(tmp_path / "a.csv.gzip", ["a"], [pa.array([1])])
    assert gzip.decompress(path.read_bytes()) == b"a\n1\n"


def test_parquet_columns_of_one_name_are_told_apart(tmp_path):
    pq.write_table(pa.table([[1], [2], [3]], ["b", "a", "b"]), tmp_path / "a.parquet")
    assert columns(opened(tmp_path / "a.parquet"), [2, 1]) == [[3], [2]]


def test_parquet_text_that_is_not_utf8_is_refused(tmp_path):
    pq.write_table(pa.table({"a": pa.array([b"\xff"]).view(pa.string())}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"a\.parquet.*UTF8"):
        columns(opened(tmp_path / "a.parquet"), [0])
