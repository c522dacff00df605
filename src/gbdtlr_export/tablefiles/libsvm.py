"""libsvm text, `label [qid:N] index:value ...`, which scikit-learn parses in batches."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.tablefiles.formats import ReadOptions
from gbdtlr_export.tablefiles.local import LocalFile
from gbdtlr_export.tablefiles.table_file import Batch, TableFile

_BATCH_CHARACTERS, _FIRST_LINES = 1 << 20, 64
_LINE = re.compile(r"[-+]?[\d.]+(\s+qid:\d+)?(\s+\d+:[^\s:,;|]+)*")


def looks_like_libsvm(file: LocalFile, options: ReadOptions) -> bool:
    """Such files have no usual suffix: a9a, train.txt, agaricus.txt.test."""
    lines = _first_lines(file, options)
    return all(map(_LINE.fullmatch, lines)) and any(":" in line for line in lines)


def open_libsvm(file: LocalFile, options: ReadOptions) -> TableFile:
    """The label and the qid are the columns. Index k is column k of each batch's matrix."""
    file.check_gzip()
    has_qid = any("qid:" in line for line in _first_lines(file, options))

    def read(positions: Sequence[int]) -> Iterator[Batch]:
        with _text(file, options) as text:
            done = options.skip or 0
            while lines := text.readlines(_BATCH_CHARACTERS):
                matrix, *columns = _parsed_or_refused(lines, 1 in positions, done)
                done += len(lines)
                wanted = [_plain(columns[at]) for at in positions]
                yield Batch(wanted, np.zeros(matrix.shape[0], bool), matrix)

    return TableFile(["label", "qid"] if has_qid else ["label"], read, is_sparse=True)


def _text(file: LocalFile, options: ReadOptions) -> io.TextIOWrapper:
    text = io.TextIOWrapper(file.open(), options.encoding or "utf-8-sig", "replace")
    list(islice(text, options.skip or 0))
    return text


def _first_lines(file: LocalFile, options: ReadOptions) -> list[str]:
    with _text(file, options) as text:
        lines = (line.partition("#")[0].strip() for line in islice(text, _FIRST_LINES))
        return list(filter(None, lines))


def _parsed(lines: list[str], with_qid: bool) -> Any:
    from sklearn.datasets import load_svmlight_file

    stream = io.BytesIO("".join(lines).encode())
    found = load_svmlight_file(stream, zero_based=True, query_id=with_qid)
    if with_qid and len(found[2]) != len(found[1]):
        raise ValueError("it has no qid")
    return found


def _parsed_or_refused(lines: list[str], with_qid: bool, done: int) -> Any:
    """`done` is how many lines came before these."""
    try:
        return _parsed(lines, with_qid)
    except (ValueError, OverflowError) as error:
        if len(lines) == 1:
            raise InputError(
                f"line {done + 1:,}, {quoted(lines[0].strip())}, is not libsvm text "
                f"({str(error).rstrip('.')[:100]}). Each line needs one numeric label, then "
                "index:value pairs in rising order. Correct it, or see --format."
            ) from None
        middle = len(lines) // 2  # scikit-learn does not say which line failed
        _parsed_or_refused(lines[:middle], with_qid, done)
        _parsed_or_refused(lines[middle:], with_qid, done + middle)
        raise


def _plain(numbers: Any) -> pa.Array:
    """Labels are parsed as floats, but are nearly always written as integers."""
    are_whole = (np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all()
    return pa.array(numbers.astype(np.int64) if are_whole else numbers)
