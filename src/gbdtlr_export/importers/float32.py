"""Moved to `model.float32`."""

from gbdtlr_export.model.float32 import *  # noqa: F403
