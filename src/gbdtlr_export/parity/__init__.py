"""Proving that a model agrees with its source: probe rows, the comparison and its report."""

from gbdtlr_export.parity.oracles import LibraryOracle, Oracle
from gbdtlr_export.parity.report import ParityReport
from gbdtlr_export.parity.verification import check_back_ends, check_example, check_routing, compare

__all__ = [
    "LibraryOracle",
    "Oracle",
    "ParityReport",
    "check_back_ends",
    "check_example",
    "check_routing",
    "compare",
]
