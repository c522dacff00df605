"""A profile for a model that was trained elsewhere, from the `example` of its rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.binding import BoundTable
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder
from gbdtlr_export.inputs.tables import is_sparse
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Model, Schema
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.profiles.binnings import fullest_features
from gbdtlr_export.profiles.making import make_profile
from gbdtlr_export.profiles.profile import FEWEST_ROWS, Profile, has_profile
from gbdtlr_export.profiles.samples import Sample, chosen_rows, new_if_held_out


class ExampleRows:
    """An example that is encoded once, and only if asked: it may show no more than a form."""

    def __init__(self, schema: Schema, example: Any) -> None:
        self._schema, self._example = schema, example

    @lazy
    def table(self) -> BoundTable:
        return Encoder(self._schema).bind(self._example)

    @lazy
    def encoded(self) -> Array:
        return self.table.encode(0, self.table.rows)

    def runs(self) -> Iterator[Array]:
        """The encoded rows, a few at a time. Sparse ones may not fit in memory all at once."""
        table = self.table
        for start, stop in batch_bounds(table.rows, table.run_rows):
            rows = (
                table.encode(start, stop) if is_sparse(table.matrix) else self.encoded[start:stop]
            )
            yield np.asarray(rows, np.float64)


def with_example_profile(model: Model, example: Any) -> Model:
    """The model with a profile of these rows, unless it has one or they give none."""
    if example is None or has_profile(model):
        return model
    profile = example_profile(model, ExampleRows(model.schema, example))
    return profile.added_to(model) if profile else model


def example_profile(model: Model, example: ExampleRows) -> Profile | None:
    """None if there are few rows, or the model cannot score them."""
    narrow = NarrowEncoder(model)
    try:
        if (table := example.table).rows < FEWEST_ROWS:
            return None
        chosen = chosen_rows(narrow.model, np.ones(table.rows, np.int64))
        if is_sparse(table.matrix):
            rows, chosen = narrow.encode(table.matrix[chosen]), np.arange(len(chosen))
        else:
            rows = narrow.narrowed(example.encoded)
    except InputError:
        return None
    new = {
        at: new_if_held_out(feature, rows[:, at].astype(np.float64), np.ones(len(rows)))[chosen]
        for at, feature in fullest_features(narrow.model).items()
    }
    return make_profile(narrow, [Sample(chosen, rows.__getitem__, [np.ones(len(chosen))], new)])
