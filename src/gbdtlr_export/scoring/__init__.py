"""Scoring in the caller's own process, on compiled kernels."""

from gbdtlr_export.scoring.router import Router
from gbdtlr_export.scoring.scorer import Scorer

__all__ = ["Router", "Scorer"]
