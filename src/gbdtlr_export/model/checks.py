"""Size limits, and the checks that refuse a malformed or oversized model."""

from collections.abc import Iterable

from gbdtlr_export.errors import ModelError

LIMITS = {
    "columns": 3_000_000,
    "features": 2_000_000,
    "trees": 1_000_000,
    "splits": 50_000_000,
    "categories in one column": 16_000_000,
    "categories in all features": 100_000_000,
    "categorical features on one column": 32,
    "splits times categories on one feature": 2_000_000_000,
    "missing intervals in one feature": 16,
    "keyed tables": 30_000,
    "parts in one key": 64,
    "keys in one table": 16_000_000,
    "derived columns": 1_000_000,
    "outputs": 10_000,
    "weights": 250_000_000,
}

# Weights, and the values that they multiply, stay below this so that no score overflows into NaN.
LARGEST_FACTOR = 1e100


class PastLimit(ModelError):
    """The model may be sound, but it is too large."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ModelError(f"The model is not valid: {fault}.")


def require_unicode(texts: Iterable[str], what: str) -> None:
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        require(False, f"{what} holds text that is not valid Unicode")


def require_within_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise PastLimit(f"The model has {count:,} {what}; the limit is {LIMITS[what]:,}.")
