"""From a training library's ensemble to a `Model`. Only this package knows their quirks.

`adopt` picks one of the sub-packages, each of which implements `Source` for its library.
"""

from gbdtlr_export.importers.detection import adopt, adopt_as_converted, refuse_missing
from gbdtlr_export.importers.example import Example
from gbdtlr_export.importers.source import Source, provenance
from gbdtlr_export.importers.wrappers import is_gbdtlr, unwrapped

__all__ = [
    "Example",
    "Source",
    "adopt",
    "adopt_as_converted",
    "is_gbdtlr",
    "provenance",
    "refuse_missing",
    "unwrapped",
]
