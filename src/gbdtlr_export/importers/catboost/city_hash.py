"""CatBoost's hash of a category: the low half of CityHash64, as that was first released.

Texts of one length take the same steps, so they are hashed together, as rows of a byte matrix.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdtlr_export.model.arrays import Array, grouped

_K0, _K1, _K2, _K3, _FOLD = np.array(
    [
        0xC3A5C85C97CB3127,
        0xB492B66FBE98F273,
        0x9AE16A3B2F90404F,
        0xC949D7C7509E6557,
        0x9DDFEA08EB382D69,
    ],
    np.uint64,
)[:, None]


def hash_texts(texts: Sequence[str]) -> Array:
    """An int32 for each text."""
    encoded = np.array([text.encode() for text in texts], object)
    lengths, which = np.unique(np.fromiter(map(len, encoded), np.int64), return_inverse=True)
    hashes = np.empty(len(texts), np.uint64)
    for length, places in zip(lengths.tolist(), grouped(which, len(lengths)), strict=True):
        data = np.frombuffer(b"".join(encoded[places]), np.uint8).reshape(len(places), length)
        way = _short if length <= 16 else _medium if length <= 64 else _long
        hashes[places] = way(data, length)
    return hashes.astype(np.int32)


def _word(data: Array, start: int, size: int = 8) -> Array:
    """So many bytes of each row, as a little-endian number. A negative start is from the end."""
    run = np.ascontiguousarray(data[:, start:][:, :size])
    return run.view(f"<u{size}")[:, 0].astype(np.uint64)


def _turned(words: Array, bits: int) -> Any:
    return words >> bits | words << (64 - bits)


def _mixed(words: Array) -> Any:
    return words ^ words >> 47


def _folded(low: Array, high: Array) -> Any:
    """Two words as one."""
    return _mixed((high ^ _mixed((low ^ high) * _FOLD)) * _FOLD) * _FOLD


def _short(data: Array, length: int) -> Any:
    if length > 8:
        last = _word(data, -8)
        return _folded(_word(data, 0), _turned(last + length, length)) ^ last
    if length >= 4:
        return _folded(length + (_word(data, 0, 4) << 3), _word(data, -4, 4))
    if length:
        first, middle, last = (_word(data, at, 1) for at in (0, length // 2, -1))
        return _mixed((first + (middle << 8)) * _K2 ^ (length + (last << 2)) * _K3) * _K2
    return _K2


def _medium(data: Array, length: int) -> Any:
    first, second, next_to_last, last = (_word(data, at) for at in (0, 8, -16, -8))
    if length <= 32:
        head, tail = first * _K1, last * _K2
        low = _turned(head - second, 43) + _turned(tail, 30) + next_to_last * _K0
        return _folded(low, head + _turned(second ^ _K3, 20) - tail + length)

    def pair(seed: Array, start: int) -> tuple[Array, Array]:
        one, two, three = (_word(data, start + at) for at in (8, 16, 24))
        total = seed + one + two
        turns = _turned(seed + three, 52) + _turned(seed, 37) + _turned(seed + one, 7)
        return total + three, turns + _turned(total, 31)

    front = pair(first + (length + next_to_last) * _K0, 0)
    back = pair(_word(data, 16) + _word(data, -32), -32)
    both = _mixed((front[0] + back[1]) * _K2 + (back[0] + front[1]) * _K0)
    return _mixed(both * _K0 + front[1]) * _K2


def _long(data: Array, length: int) -> Any:
    def pair(start: int, seed: Any, other_seed: Any) -> tuple[Array, Array]:
        zero, one, two, three = (_word(data, start + at) for at in (0, 8, 16, 24))
        begun = seed + zero
        total = begun + one + two
        return total + three, _turned(other_seed + begun + three, 21) + _turned(total, 44) + begun

    y = _word(data, -16) ^ _K1
    front, back = pair(-64, length, y), pair(-32, length * _K1, _K0)
    z = (_word(data, -56) ^ _K0) + _mixed(front[1]) * _K1
    x, y = _turned(z + _word(data, 0), 39) * _K1, _turned(y, 33) * _K1
    for start in range(0, length - 64, 64):
        ahead = _turned(x + y + front[0] + _word(data, start + 16), 37) * _K1 ^ back[1]
        y = _turned(y + front[1] + _word(data, start + 48), 42) * _K1 ^ front[0]
        x, z = _turned(z ^ back[0], 33), ahead
        front, back = pair(start, front[1] * _K1, z + back[0]), pair(start + 32, x + back[1], y)
    low = _folded(front[0], back[0]) + _mixed(y) * _K1 + z
    return _folded(low, _folded(front[1], back[1]) + x)
