"""Hashes by which an id is known from one refit to the next. They are saved, so must not change."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.online.roster import NO_ID

MISSING_ID = np.uint64(2)  # as a part of a key; every other hash is odd
_LONGEST_ID = 1000


def hashes_of(values: Array) -> Array:
    """For int64, float64 or `str` objects."""
    if values.dtype == object:
        digests = (blake2b(v.encode(errors="replace"), digest_size=8).digest() for v in values)
        return _mixed(np.frombuffer(b"".join(digests), "<u8"))
    return _mixed((values + 0).view(np.uint64))  # adding zero turns -0.0 into 0.0


def new_hashes(values: Array) -> Array:
    """Like `hashes_of`, with `NO_ID` for a value that a model cannot take in as an id."""
    if values.dtype == object:
        is_id = [len(v) <= _LONGEST_ID and (v.isascii() or _is_unicode(v)) for v in values]
        return np.where(is_id, hashes_of(values), np.uint64(NO_ID))
    is_whole = np.isfinite(values) & (values == values.round())
    return np.where(is_whole, hashes_of(values), np.uint64(NO_ID))


def key_hashes(parts: Sequence[Array]) -> Array:
    """The hash of each combination of its parts' hashes."""
    found = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        found = _mixed(found * np.uint64(3) + part)
    return np.where(np.all(parts, axis=0), found, np.uint64(NO_ID))


def _is_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


def _mixed(bits: Array) -> Array:
    """The output function of SplitMix64."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(bits ^ (bits >> np.uint64(31)) | np.uint64(1))
