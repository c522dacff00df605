"""The saved form of a model, as specified in docs/format.md."""

from gbdtlr_export.artifact.container import FORMAT_VERSION
from gbdtlr_export.artifact.storage import load, load_and_test, save

__all__ = ["FORMAT_VERSION", "load", "load_and_test", "save"]
