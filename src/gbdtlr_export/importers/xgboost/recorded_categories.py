"""Recovering the values behind XGBoost's category codes, from its own record or from an example."""

from contextlib import suppress
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.example import Categories, Example
from gbdtlr_export.importers.xgboost.document import Document, text_bytes, whole_numbers
from gbdtlr_export.model.checks import require

_ID_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"), 9))


def category_values(model: Document, example: Example) -> dict[int, Any]:
    """Each category column's values, in the order of their codes.

    XGBoost recodes every column whose categories it recorded, whatever `feature_types` says.
    """
    found: dict[int, Any] = {}
    names = example.column_names
    for at, stored in enumerate(model.encodings):
        if "type" in stored:
            require(set(map(type, stored["values"])) <= {int}, "an id is not a whole number")
            found[at] = np.array(stored["values"]).astype(_ID_TYPES[stored["type"]])
        elif len(stored["offsets"]) > 1:
            found[at] = _texts(
                stored, model.version, example.categories.get(at, Categories()), names[at]
            )

    # Before release 3.1, training on a frame recorded its names but not its categories.
    may_be_lost = model.names and not model.encodings and not example.is_given
    declared = {at for at, kind in enumerate(model.types) if kind == "c"}
    for at in sorted((declared | model.listed_codes.keys()) - found.keys()):
        offered = example.categories.get(at)
        if offered is not None and offered.in_code_order:
            found[at] = list(offered.values)
        elif offered is not None or may_be_lost:
            raise _needs_example(f"XGBoost did not record the categories of column {names[at]!r}.")
    for at in found.keys() & model.listed_codes.keys():
        are_known = (model.listed_codes[at] < len(found[at])).all()
        require(are_known, "a split lists a category that is not known")
    return found


def _texts(stored: Any, version: tuple[int, ...], offered: Categories, name: str) -> list[str]:
    data = text_bytes(stored)
    bounds = whole_numbers(stored, "offsets", None, 0, len(data) + 1).tolist()
    require(bounds == sorted(bounds) and bounds[0] == 0, "its categories overlap")
    require(bounds[-1] == len(data), "its categories do not cover their text")
    if data.isascii() or version >= (3, 4):
        with suppress(UnicodeDecodeError):  # An earlier release may have trained it.
            return [data[start:end].decode() for start, end in pairwise(bounds)]

    # Given pandas, releases before 3.4 count characters for bytes, and so cut the text short.
    texts = list(offered.values)
    if all(isinstance(text, str) for text in texts):
        encoded = [text.encode() for text in texts]
        counted = ([0, *accumulate(map(len, parts))] for parts in (texts, encoded))
        whole = b"".join(encoded)
        is_confirmed = whole.startswith(data) if offered.in_code_order else whole == data
        if is_confirmed and bounds in counted:
            return texts
    raise _needs_example(f"XGBoost before 3.4 garbles the non-ASCII categories of column {name!r}.")


def _needs_example(cause: str) -> InputError:
    return InputError(
        f"{cause} In Python, pass `convert` a few training rows as `example`, with the very "
        "category type (or the plain codes) used in training. Values alone, such as a file's, do "
        "not tell the order of the categories."
    )
