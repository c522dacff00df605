"""What every export tells the clients about its model, as JSON data."""

from typing import Any

from gbdtlr_export.model.model import Label, Model


def description_of(model: Model) -> dict[str, Any]:
    return {
        "model_id": model.id,
        "parent_id": model.parent_id,
        "link": model.link,
        "outputs": model.outputs,
        "classes": model.classes and [_plain_label(label) for label in model.classes],
        "columns": [{"name": column.name, "kind": column.kind} for column in model.schema.columns],
    }


def _plain_label(label: Label) -> Label:
    """A number that JavaScript would round becomes text."""
    is_rounded = not isinstance(label, str) and not abs(label) <= 2**53
    return str(label) if is_rounded else label
