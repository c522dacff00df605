"""What follows the trees: an encoder and a regression, apart or in one `Pipeline`."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.names import underscored
from gbdtlr_export.model import Schema


def parted(linear: Any, encoder: Any) -> tuple[Any, Any]:
    """The regression and the encoder, whether they came apart or as one `Pipeline`."""
    if not isinstance(linear, Pipeline):
        return linear, encoder
    *steps, last = (step for _, step in linear.steps if step not in (None, "passthrough"))
    for step in steps:
        if not isinstance(step, OneHotEncoder) or encoder is not None:
            raise InputError(
                f"The regression's Pipeline has the step {type(step).__name__}, and only one "
                "OneHotEncoder can be adopted. If the other steps only find the leaves, pass the "
                "last step as `linear`, and the OneHotEncoder as `encoder`."
            )
        encoder = step
    return parted(last, encoder)


def reads_originals(encoder: Any, schema: Schema) -> bool:
    """Whether an encoder was given some of the row's own columns beside the leaves."""
    names = getattr(encoder, "feature_names_in_", ())
    return schema.named and not set(map(underscored, schema.names)).isdisjoint(
        map(underscored, names)
    )
