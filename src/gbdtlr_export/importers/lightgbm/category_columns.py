"""Telling which columns LightGBM's lists of pandas categories belong to.

LightGBM stores the lists in column order, without names or positions. A list can only belong to a
column whose recorded range or codes fit its length. If several columns do, we ask for an example.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.example import Categories, Example
from gbdtlr_export.importers.lightgbm.text_format import ModelText
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require

_NUMERAL = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)


def known_codes(info: str) -> list[int]:
    """The category codes in an entry of `feature_infos`; none for a numeric column."""
    if info == "none" or info.startswith("["):
        return []
    return [code for code in map(int, info.split(":")) if code >= 0]


def category_columns(text: ModelText, example: Example) -> list[int]:
    """The position of each list's column."""
    lists, offered = text.pandas_categories, sorted(example.categories)
    require(len(lists) <= len(text.names), "it has more category columns than columns")
    if len(offered) == len(lists):
        columns = offered
        fits = all(
            _highest_code(text.infos[at]) < len(listed) and _may_be(example.categories[at], listed)
            for at, listed in zip(offered, lists, strict=True)
        )
    else:
        columns = _told_from_file(text) if len(offered) < len(lists) else []
        fits = set(offered) <= set(columns)
    if not fits:
        names = ", ".join(repr(example.column_names[at]) for at in offered)
        raise InputError(
            f"The category columns of `example` ({names}) do not fit the {len(lists)} that "
            "LightGBM recorded. Pass rows with the column types used in training."
        )
    return columns


def _may_be(offered: Categories, listed: Sequence[Any]) -> bool:
    """A column of a file that is only said to be a category must share a value with its list."""
    if offered.in_code_order or not offered.values:
        return True
    return not {*listed, *map(str, listed)}.isdisjoint([*offered.values, *map(str, offered.values)])


def _told_from_file(text: ModelText) -> list[int]:
    """The columns, if only one assignment of the lists fits the recorded ranges and codes."""
    lists = text.pandas_categories
    highest = np.array([_highest_code(info) for info in text.infos])
    declared = text.parameters.get("categorical_feature", "").split(",")
    is_declared = np.array([bool(known_codes(info)) for info in text.infos])
    is_declared[[int(at) for at in declared if at.isdecimal()]] = True

    possible = [highest < len(listed) for listed in lists]
    if is_declared.sum() == len(lists):
        # A small count fits a list too: it might be an ordered category with unused levels. A list
        # of words may pass over such rivals. Were that wrong, the words would arrive in a numeric
        # column, which is an error and never a wrong score. With numbers, nothing would show it.
        for fits, listed, at in zip(possible, lists, np.flatnonzero(is_declared), strict=True):
            if fits[at] and _are_words(listed):
                fits &= is_declared | (highest == len(listed) - 1)
    earliest = _first_fits(possible)
    latest = _first_fits([fits[::-1] for fits in possible[::-1]])
    if len(earliest) < len(lists) or earliest != [len(highest) - 1 - at for at in latest[::-1]]:
        raise InputError(
            f"This LightGBM model was trained with {len(lists)} pandas category column(s), and "
            "does not record which they were. Pass a few training rows, with their column types, "
            "as `example` (on the command line, --example with --categorical)."
        )
    return earliest


def _highest_code(info: str) -> float:
    """The highest code in a column: -1 if it is not known, infinity if these are not codes."""
    if not info.startswith("["):
        return max(known_codes(info), default=-1)
    low, high = map(float, info.strip("[]").split(":"))
    return high if low >= 0 and low.is_integer() and high.is_integer() else np.inf


def _are_words(categories: Sequence[Any]) -> bool:
    """Whether these are text that, for the most part, would not be read from a file as numbers."""
    if not all(isinstance(value, str) for value in categories):
        return False
    return 2 * sum(map(bool, map(_NUMERAL.fullmatch, categories))) < len(categories)


def _first_fits(possible: list[Array]) -> list[int]:
    """Each list's leftmost column that keeps the lists in order, for as long as there is one."""
    columns: list[int] = []
    for fits in possible:
        start = columns[-1] + 1 if columns else 0
        if not fits[start:].any():
            break
        columns.append(start + int(fits[start:].argmax()))
    return columns
