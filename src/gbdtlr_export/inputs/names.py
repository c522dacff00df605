"""Matching the columns that a caller offers to those of a schema."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array

# What LightGBM, XGBoost and pandas call columns that came without names.
_NUMBERED = ("Column_{}", "f{}", "{}")
# In the text of a tuple: a string, or else a number that is no part of a word such as "int64".
_LEVEL = re.compile(r"""'([^']*)'|"([^"]*)"|(-?\b\d[\d.]*|True|False)""")


class Locator:
    """`locate` for one schema, remembered for the last few sets of names that were offered.

    `places(keys, ordered)` is an array, with -1 for an absent column.
    """

    def __init__(self, schema: Schema, optional: Collection[str]) -> None:
        self.schema, self.optional = schema, optional
        self.in_order = np.arange(len(schema.columns))
        self.places = lru_cache(maxsize=64)(partial(_places, schema, optional))

    def could_match(self, name: str) -> bool:
        """Whether this is any spelling of any of the schema's columns."""
        return any(spell(name) in spelled for spell, spelled in self._spelled_names.items())

    @lazy
    def _spelled_names(self) -> dict[Callable[[str], str], set[str]]:
        return {spell: set(map(spell, self.schema.names)) for spell in _SPELLINGS}


def _places(schema: Schema, optional: Collection[str], keys: Sequence[Any], ordered: bool) -> Array:
    found = locate(schema, list(map(str, keys)), optional, ordered=ordered)
    return np.array([-1 if at is None else at for at in found])


def underscored(name: str) -> str:
    """The name as LightGBM records it: "my column" becomes "my_column"."""
    return name.replace(" ", "_")


def folded(name: str) -> str:
    """The name without what people and tools change freely, such as its letter case."""
    return underscored(unicodedata.normalize("NFC", name).strip().casefold())


def flattened(name: str) -> str:
    """The folded name, with the levels of "('spend', 'sum')" joined as XGBoost joins them."""
    if name.startswith("(") and name.endswith(")") and "," in name:
        name = " ".join(map("".join, _LEVEL.findall(name))) or name
    return folded(name)


# From the strictest. Names can be alike when underscored and not when folded: " a" and "_a".
_SPELLINGS: tuple[Callable[[str], str], ...] = (str, underscored, folded, flattened)


def check_optional(schema: Schema, optional: Collection[str] | None) -> frozenset[str]:
    names = frozenset(
        [optional] if isinstance(optional, str) else () if optional is None else optional
    )
    if unknown := names.difference(schema.names):
        raise InputError(f"The model has no column {min(map(repr, unknown))} to make optional.")
    return names


def check_width(schema: Schema, width: int) -> None:
    if width != len(schema.columns):
        raise InputError(
            f"The data has {width} columns, but the model expects {len(schema.columns)}: "
            f"{listed(schema.names, repr)}. Pass them all, in that order."
        )


def locate(
    schema: Schema, offered: Sequence[str], optional: Collection[str], *, ordered: bool = True
) -> list[int | None]:
    """Where each schema column is among the offered ones; None for an absent optional column.

    A model that was trained without names reads by position, as its library does. `ordered` is
    False for a mapping's keys, whose order means nothing.
    """
    in_order: list[int | None] = list(range(len(schema.columns)))
    if not schema.named and ordered and len(offered) == len(in_order):
        places = {name: at for at, name in enumerate(offered)}
        by_name = list(map(places.get, schema.names))
        if by_name not in (in_order, [None] * len(in_order)) and not _absent(
            schema, by_name, optional
        ):
            raise InputError(
                "The model was trained without column names, and calls its columns "
                f"{listed(schema.names, repr)}. The data has those names in other positions, so it "
                "is not clear which to follow. Pass an array, with the columns in training order."
            )
        return in_order

    found = match_names(schema.names, offered)
    if not schema.named and found.count(None) == len(found):
        check_width(schema, len(offered))
        if any(list(offered) == list(map(form.format, in_order)) for form in _NUMBERED):
            return in_order
        raise InputError(
            "The model was trained without column names, and a mapping's keys have no fixed "
            f"order. Pass the values as a sequence, or name them {listed(schema.names, repr)}."
        )
    if absent := _absent(schema, found, optional):
        others = {folded(offered[at]): offered[at] for at in set(range(len(offered))) - set(found)}
        close = difflib.get_close_matches(folded(absent[0]), others, 1, 0.8)
        advice = f"It does have {others[close[0]]!r}." if close else "Add what is absent."
        raise InputError(
            f"The data has no column {listed(absent, repr)}, which the model needs. {advice}"
        )
    return found


def _absent(schema: Schema, found: Sequence[int | None], optional: Collection[str]) -> list[str]:
    pairs = zip(schema.names, found, strict=True)
    return [name for name, at in pairs if at is None and name not in optional]


def match_names(wanted: Sequence[str], offered: Sequence[str]) -> list[int | None]:
    """Pair exact names first, then those that differ in spaces, in letter case, and in levels."""
    found: dict[str, int] = {}
    for spell in _SPELLINGS:
        if len(found) == len(wanted):
            break
        unmatched = [name for name in wanted if name not in found]
        claims, taken = Counter(map(spell, unmatched)), set(found.values())
        places = defaultdict(list)
        for at, name in enumerate(offered):
            if at not in taken:
                places[spell(name)].append(at)
        for name in unmatched:
            if not (alike := places.get(spell(name))):
                continue
            first, last = offered[alike[0]], offered[alike[-1]]
            if len(alike) > 1:
                both = repr(first) if first == last else f"{first!r} and {last!r}, for {name!r}"
                raise InputError(f"The data has two columns named {both}. Drop or rename one.")
            if claims[spell(name)] > 1:
                raise InputError(
                    f"The data's column {first!r} could be more than one of the model's, such as "
                    f"{name!r}. Give it the exact name."
                )
            found[name] = alike[0]
    return list(map(found.get, wanted))
