"""A profile for a model that was trained elsewhere, from the `example` of its rows."""

from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.tables import is_sparse, open_table
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.profiles.binnings import category_features
from gbdtlr_export.profiles.making import make_profile
from gbdtlr_export.profiles.profile import FEWEST_ROWS, Profile, has_profile
from gbdtlr_export.profiles.samples import Sample, chosen_rows, new_if_held_out


def with_example_profile(model: Model, example: Any) -> Model:
    """The model with a profile of these rows, unless it has one or they give none."""
    profile = None if example is None or has_profile(model) else example_profile(model, example)
    return profile.added_to(model) if profile else model


def example_profile(model: Model, example: Any) -> Profile | None:
    """None if there are few rows or the model cannot score them: an example need show only form."""
    try:
        table, encoder = open_table(example), Encoder(model.schema)
        if table.rows < FEWEST_ROWS:
            return None
        bound, counts = encoder.bind(table), np.ones(table.rows, np.int64)
        encoded = None if is_sparse(table.matrix) else bound.encode(0, table.rows)

        def take(rows: Array) -> Array:
            return encoder.encode(table.matrix[rows]) if encoded is None else encoded[rows]

        chosen, new = chosen_rows(model, counts), {}
        for at, feature in category_features(model).items():
            if encoded is not None:
                new[at] = new_if_held_out(feature, encoded[:, at].astype(float), counts)[chosen]
            elif feature.rule == "intervals":
                new[at] = new_if_held_out(feature, bound.values(at), counts)[chosen]
        return make_profile(model, [Sample(chosen, take, [np.ones(len(chosen))], new)])
    except InputError:
        return None
