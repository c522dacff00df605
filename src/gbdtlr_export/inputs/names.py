"""Matching the columns that a caller offers to those of a schema."""

import difflib
from collections.abc import Collection, Sequence

from gbdtlr_export.errors import InputError, listed
from gbdtlr_export.model import Schema

# What LightGBM, XGBoost and pandas call columns that came without names.
_NUMBERED = ("Column_{}", "f{}", "{}")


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

    A schema with made-up names takes other names by position, if their order means anything.
    """
    places = {name: at for at, name in enumerate(offered)}
    if len(places) < len(offered):
        wanted = set(schema.names)
        for at, name in enumerate(offered):
            if name in wanted and places[name] != at:
                raise InputError(f"The data has two columns named {name!r}. Drop or rename one.")
    found = list(map(places.get, schema.names))
    if None not in found:
        return found
    if not schema.named and found.count(None) == len(found):
        check_width(schema, len(offered))
        for pattern in _NUMBERED:
            found = [places.get(pattern.format(at)) for at in range(len(offered))]
            if None not in found:
                return found
        if not ordered:
            raise InputError(
                "The model was trained without column names, and a mapping's keys have no fixed "
                f"order. Pass the values as a sequence, or name them {listed(schema.names, repr)}."
            )
        return list(range(len(offered)))

    others = sorted(places.keys() - set(schema.names))
    for at, name in enumerate(schema.names):
        if found[at] is None:
            # LightGBM records "my column" as "my_column".
            respelled = [other for other in others if other.replace(" ", "_") == name]
            found[at] = places[respelled[0]] if len(respelled) == 1 else None
    pairs = zip(schema.names, found, strict=True)
    if absent := [name for name, at in pairs if at is None and name not in optional]:
        alike = {other.casefold(): other for other in others}
        close = difflib.get_close_matches(absent[0].casefold(), alike, 1, 0.8)
        advice = f"It does have {alike[close[0]]!r}." if close else "Add what is absent."
        raise InputError(
            f"The data has no column {listed(absent, repr)}, which the model needs. {advice}"
        )
    return found
