"""Proving that a model agrees with its source: probe rows, the comparison and its report."""

from gbdtlr_export.parity.comparison import Oracle, check_back_ends, check_routing, compare
from gbdtlr_export.parity.report import ParityReport

__all__ = ["Oracle", "ParityReport", "check_back_ends", "check_routing", "compare"]
