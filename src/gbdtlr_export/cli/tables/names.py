"""Finding a column among a file's names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from gbdtlr_export.errors import InputError, listed, quoted


def folded(name: str) -> str:
    """A name without what people and tools change freely. LightGBM turns spaces into `_`."""
    return unicodedata.normalize("NFC", name).strip().casefold().replace(" ", "_")


def is_position(reference: str) -> bool:
    return re.fullmatch(r"-?\d+", reference) is not None


def is_unnamed(name: str) -> bool:
    """Whether this stands for an empty header cell. pandas spells it the same way."""
    return re.fullmatch(r"Unnamed: \d+", name) is not None


class Names(tuple[str, ...]):
    """The column names of the file at `path`."""

    def __new__(cls, names: Sequence[str], path: str) -> "Names":
        return super().__new__(cls, (name or f"Unnamed: {at}" for at, name in enumerate(names)))

    def __init__(self, names: Sequence[str], path: str) -> None:
        self.path = path
        self._alike = defaultdict(list)
        for at, name in enumerate(self):
            self._alike[folded(name)].append(at)

    def find(self, name: str) -> int | None:
        """Where the column of this name is, or else the one whose name is like it."""
        alike = self._alike.get(folded(name), [])
        found = [at for at in alike if self[at] == name] or alike
        if len(found) > 1:
            raise InputError(
                f"{self.path} has {len(found)} columns named {quoted(name)}, at positions "
                f"{listed(found)}. Rename all but one."
            )
        return found[0] if found else None

    def resolve(self, reference: str, flag: str) -> int:
        """The column that a flag means: a name, or a position from 0 (or from -1 at the end)."""
        found = self.find(reference)
        if found is not None:
            return found
        if is_position(reference) and -len(self) <= int(reference) < len(self):
            return int(reference) % len(self)
        raise InputError(
            f"{self.path} has no column {quoted(reference)} for {flag}. Give a name or a position "
            f"from 0 to {len(self) - 1}. {self.describe()}"
        )

    def describe(self) -> str:
        """The names as they were read, and what to do if they look wrong."""
        return (
            f"Its columns were read as {listed(self)}; if that is wrong, "
            "see --sep, --skip, --no-header and --format."
        )
