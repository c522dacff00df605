"""Telling model files apart by their first bytes, so that one in the wrong place is named."""

import os
import re
from typing import Literal

FileKind = Literal[
    "saved", "onnx", "native", "lightgbm", "xgboost", "catboost", "pickle", "old xgboost"
]
START_BYTES = 4096

_STARTS: dict[FileKind, bytes] = {
    "saved": rb'.{4}\0{4}\{"__metadata__":\{"gbdtlr"',
    # The IR version, and then any of the fields that can follow it.
    "onnx": rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a](?!.{5}\{)",
    "native": rb"\x7fELF",
    "lightgbm": rb"tree\r?\n",
    # The first key, after JSON's quote or after UBJSON's length.
    "xgboost": rb'(\s*\{\s*"|\{(L\0{7}|[iU])\x07)(learner|version)',
    "catboost": rb'CBM1|\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"',
    "pickle": rb"\x80[\x02-\x05][\x28-\x95]",
    # A record of settings, and the names of the objective and the booster, each after its length.
    "old xgboost": rb".{136,200}(\x06\0{7}gbtree|\x04\0{7}dart|\x08\0{7}gblinear)",
}


def kind_at(given: object) -> FileKind | None:
    """The kind of file that this names, if it is the path of one."""
    if not (isinstance(given, str | os.PathLike) and os.path.isfile(given)):
        return None
    with open(given, "rb") as file:
        return kind_of(file.read(START_BYTES))


def kind_of(start: bytes) -> FileKind | None:
    start = start.removeprefix(b"\xef\xbb\xbf")
    return next((kind for kind, form in _STARTS.items() if re.match(form, start, re.DOTALL)), None)
