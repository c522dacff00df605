"""The scikit-learn estimator, and online updates of a model's regression."""

from typing import TYPE_CHECKING, Any

from gbdtlr_export.training.online.refitting import refit

if TYPE_CHECKING:
    from gbdtlr_export.training.classifier import GBDTLRClassifier

__all__ = ["GBDTLRClassifier", "refit"]


def __getattr__(name: str) -> Any:
    # `refit` works from a model alone, so it must not load the training libraries.
    if name != "GBDTLRClassifier":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gbdtlr_export.training.classifier import GBDTLRClassifier

    return GBDTLRClassifier
