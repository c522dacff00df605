"""Updating a model's regression from new rows, one row at a time."""
