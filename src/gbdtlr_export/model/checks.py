"""Size limits, and the two ways in which a model is refused."""

from gbdtlr_export.errors import ModelError

LIMITS = {
    "columns": 1_000_000,
    "features": 2_000_000,
    "trees": 1_000_000,
    "splits": 50_000_000,
    "categories in one column": 16_000_000,
    "outputs": 10_000,
    "weights": 250_000_000,
}


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ModelError(f"The model is not valid: {fault}.")


def require_within_limit(what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise ModelError(f"The model has {count:,} {what}; the limit is {LIMITS[what]:,}.")
