"""What an exported file holds of a model: all its columns or, if it is sparse, those in use."""

from typing import Any, NamedTuple

from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.model.description import description_of
from gbdtlr_export.model.model import Model
from gbdtlr_export.model.narrowing import narrowed

MOST_FIELDS = 1_000_000


class ExportForm(NamedTuple):
    """The model that the file computes, and the description, whose ids are the original's."""

    model: Model
    description: dict[str, Any]


def export_form(model: Model, sparse: bool) -> ExportForm:
    """Sparse if that is asked for, or if the model has more columns than a file has fields."""
    schema = model.schema
    if not sparse and len(schema.columns) <= MOST_FIELDS:
        return ExportForm(model, description_of(model))
    if not schema.is_numeric:
        other = next(column for column in schema.columns if column.kind != "numeric")
        raise UnsupportedError(
            f"A sparse export holds only numbers, and column {other.name!r} holds {other.kind} "
            f"categories. Use Scorer, or a dense export of up to {MOST_FIELDS:,} columns."
        )
    in_use, positions, _ = narrowed(model)
    if len(positions) > MOST_FIELDS:
        raise UnsupportedError(
            f"The model uses {len(positions):,} columns; the limit of an export is "
            f"{MOST_FIELDS:,}. Use Scorer, or hash into fewer columns."
        )
    description = description_of(in_use)
    description["model_id"] = model.id
    for entry, position in zip(description["columns"], positions.tolist(), strict=True):
        entry["position"] = position
    description["sparse"] = {
        "width": len(schema.columns),
        "named": bool(schema.named),
        "absent_is_missing": bool(schema.absent_is_missing),
    }
    return ExportForm(in_use, description)
