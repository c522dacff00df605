"""One module per training library: the only code that knows their quirks."""

from gbdtlr_export.importers.adoption import adopt, refuse_missing
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.source import Source, provenance

__all__ = ["Example", "Source", "adopt", "provenance", "refuse_missing"]
