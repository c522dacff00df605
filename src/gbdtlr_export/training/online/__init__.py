"""Updating a model's regression from new rows, one row at a time."""

from gbdtlr_export.training.online.refitting import refit

__all__ = ["refit"]
