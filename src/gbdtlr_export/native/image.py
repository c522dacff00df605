"""Data for the linker: arrays as one blob, and the 64-bit words that point into it as assembly.

The linker's relocations stand in for the addresses that a `Packed` object holds in Python.
"""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.jit.packing import CACHE_LINE, Packed
from gbdtlr_export.model.arrays import Array

BLOB_FILE = "arrays.bin"

# A number, or an expression for the assembler such as "arrays+128".
Word = int | str


class Symbol(int):
    """Stands in a `Packed` field for the address of a function that is linked in."""

    name: str

    def __new__(cls, name: str) -> "Symbol":
        symbol = super().__new__(cls)
        symbol.name = name
        return symbol


class Template(NamedTuple):
    """How to set up writable memory of `size` bytes: the last fields of `kernels` in `shim.c`."""

    size: int
    word_count: int
    words: Word
    inner_count: int
    inner_words: Word


class Image:
    """Each method adds read-only data and returns its address. Equal data is stored once."""

    def __init__(self) -> None:
        self.blob = bytearray()
        self._places: dict[bytes, int] = {}
        self._labels: dict[tuple[Word, ...], str] = {}
        self._packed: dict[Packed, Word] = {}

    def array(self, values: Array | bytes, alignment: int = CACHE_LINE) -> Word:
        data = values if isinstance(values, bytes) else np.ascontiguousarray(values).tobytes()
        key = hashlib.sha256(data).digest() + bytes([alignment])
        if key not in self._places:
            self.blob += bytes(-len(self.blob) % alignment)
            self._places[key] = len(self.blob)
            self.blob += data
        return f"arrays+{self._places[key]}"

    def text(self, text: str) -> Word:
        return self.array(text.encode() + b"\0", alignment=1)

    def words(self, words: Iterable[Word]) -> Word:
        return self._labels.setdefault(tuple(words), f"words{len(self._labels)}")

    def packed(self, packed: Packed) -> Word:
        if packed not in self._packed:
            words = [word for pair in self._directory(packed) for word in pair]
            self._packed[packed] = self.words(words)
        return self._packed[packed]

    def template(self, root: Packed, constants: Iterable[Packed]) -> Template:
        """Memory that starts with `root`'s directory, and holds all of it but the `constants`."""
        shared, owned = set(constants), [root]
        for packed in owned:
            parts = (getattr(packed, field.name) for field in fields(packed))
            owned += [part for part in parts if isinstance(part, Packed) and part not in shared]
        starts = np.cumsum([0, *(8 * len(packed.directory) for packed in owned)]).tolist()
        size = starts[-1]
        words: list[Word] = []
        inner_words = []
        for packed in owned:
            for value, word, length in _fields_of(packed):
                if isinstance(value, np.ndarray):
                    assert not value.any(), "scratch space starts as zeros"
                    word = size = size + -size % CACHE_LINE
                    size += value.nbytes
                    inner_words.append(len(words))
                elif isinstance(value, Packed) and value in shared:
                    word = self.packed(value)
                elif isinstance(value, Packed):
                    word = starts[owned.index(value)]
                    inner_words.append(len(words))
                words += (word, length)
        return Template(
            size, len(words), self.words(words), len(inner_words), self.words(inner_words)
        )

    def assembly(self, symbol: str, root: Word) -> str:
        """With `symbol` as a name for the words at `root`. It reads the blob from `BLOB_FILE`."""
        lines = [
            '.section .note.GNU-stack,"",%progbits',
            ".section .rodata",
            f".balign {CACHE_LINE}",
            f'arrays: .incbin "{BLOB_FILE}"',
            '.section .data.rel.ro,"aw"',
            ".balign 8",
            f".globl {symbol}",
        ]
        for words, label in self._labels.items():
            lines += [f"{symbol}:"] * (label == root)
            lines += [f"{label}:", *(f".quad {word}" for word in words)]
        return "\n".join([*lines, ""])

    def _directory(self, packed: Packed) -> Iterator[tuple[Word, int]]:
        for value, word, length in _fields_of(packed):
            if isinstance(value, np.ndarray):
                word = self.array(value)
            elif isinstance(value, Packed):
                word = self.packed(value)
            yield word, length


def _fields_of(packed: Packed) -> Iterator[tuple[Any, Word, int]]:
    """Each field's value, and its two words in the directory."""
    pairs = packed.directory.reshape(-1, 2).tolist()
    for field, (word, length) in zip(fields(packed), pairs, strict=True):
        value = getattr(packed, field.name)
        yield value, value.name if isinstance(value, Symbol) else word, length
