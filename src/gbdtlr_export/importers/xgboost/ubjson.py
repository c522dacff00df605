"""Universal Binary JSON (ubjson.org), as far as XGBoost writes it.

Every length is checked against the bytes that are left, so a damaged file cannot claim more memory
than a small multiple of its size.
"""

from typing import Any

import numpy as np

from gbdtlr_export.model.checks import require

_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_INTEGERS = {b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8"}
_NUMBERS = _INTEGERS | {b"d": ">f4", b"D": ">f8"}


def loads(data: bytes) -> Any:
    """The same Python objects as `json.loads` gives for the same document."""
    reader = _Reader(data)
    document = reader.value()
    require(reader.position == len(data), "it has more bytes after its end")
    return document


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data, self.position = data, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker in _NUMBERS:
            return self._numbers(marker, 1)[0]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._array()
        require(marker == b"{", f"byte {self.position - 1:,} does not start a value")
        members = {}
        while not self._skip(b"}"):
            key = self._text()
            members[key] = self.value()
        return members

    def _array(self) -> list[Any]:
        if self._skip(b"$"):  # One type for all the items, which then have no markers.
            marker = self._take(1)
            require(marker in _NUMBERS and self._skip(b"#"), "an array's type is not a number's")
            return self._numbers(marker, self._length())
        require(self._skip(b"#"), "an array does not state its length")
        return [self.value() for _ in range(self._length())]

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        marker = self._take(1)
        require(marker in _INTEGERS, f"byte {self.position - 1:,} does not start a length")
        length: int = self._numbers(marker, 1)[0]
        require(length >= 0, "a length is negative")
        return length

    def _numbers(self, marker: bytes, count: int) -> list[Any]:
        dtype = np.dtype(_NUMBERS[marker])
        return list(np.frombuffer(self._take(count * dtype.itemsize), dtype).tolist())

    def _skip(self, marker: bytes) -> bool:
        """Pass over this marker, if it comes next."""
        is_next = self._data.startswith(marker, self.position)
        self.position += is_next
        return is_next

    def _take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        require(self.position <= len(self._data), "it ends in the middle of a value")
        return self._data[start : self.position]
