"""A profile for a model that was trained elsewhere, from the `example` of its rows."""

from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.tables import is_sparse, open_table
from gbdtlr_export.model import Model
from gbdtlr_export.profiles.binnings import category_features
from gbdtlr_export.profiles.making import make_profile
from gbdtlr_export.profiles.profile import FEWEST_ROWS, Profile, has_profile
from gbdtlr_export.profiles.samples import Sample, chosen_rows, new_if_held_out
from gbdtlr_export.profiles.watched_model import WatchedModel


def with_example_profile(model: Model, example: Any) -> Model:
    """The model with a profile of these rows, unless it has one or they give none."""
    profile = None if example is None or has_profile(model) else example_profile(model, example)
    return profile.added_to(model) if profile else model


def example_profile(model: Model, example: Any) -> Profile | None:
    """None if there are few rows or the model cannot score them: an example need show only form."""
    watched = WatchedModel(model)
    try:
        if (table := open_table(example)).rows < FEWEST_ROWS:
            return None
        chosen = chosen_rows(watched.model, np.ones(table.rows, np.int64))
        if is_sparse(table.matrix):  # which may not fit in memory once it is dense
            table, chosen = open_table(table.matrix[chosen]), np.arange(len(chosen))
        rows = np.concatenate(list(watched.batches(table)), dtype=np.float64)
    except InputError:
        return None
    new = {
        at: new_if_held_out(feature, rows[:, at], np.ones(len(rows)))[chosen]
        for at, feature in category_features(watched.model).items()
    }
    return make_profile(watched, [Sample(chosen, rows.__getitem__, [np.ones(len(chosen))], new)])
