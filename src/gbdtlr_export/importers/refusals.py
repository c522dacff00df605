"""The errors for a source that is well formed, but that we cannot reproduce."""

from collections.abc import Collection, Iterable
from typing import Any

from gbdtlr_export.errors import UnsupportedError, listed

_USE_AS_TREES = "Its leaves can still feed a regression: pass it to GBDTLRClassifier as `trees`."
FIT_A_SIGMOID = 'Fit it with `method="sigmoid"`.'
ROUNDED_TERMS = "terms of columns that a pipeline scales in float32"
UPGRADE = "Upgrade gbdtlr-export, or train with an earlier release of the library."


def refusal(what: str, advice: str = _USE_AS_TREES) -> UnsupportedError:
    return UnsupportedError(f"Cannot convert {what} exactly. {advice}")


def rounding_refusal(cause: str) -> UnsupportedError:
    """For a source whose rounding we do not follow to the bit, under a curve that would show it."""
    return refusal(f"an isotonic curve, which magnifies rounding, on {cause},", FIT_A_SIGMOID)


def refuse_unknown(what: str, found: Iterable[Any], known: Collection[Any]) -> None:
    """Refuse fields or kinds of node that we do not know, since any of them may change a score."""
    if unknown := sorted(set(found).difference(known)):
        raise refusal(f"{what} {listed(unknown)}, whose meaning is not known,", UPGRADE)
