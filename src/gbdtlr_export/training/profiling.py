"""The profile of the rows that a model was trained on."""

from dataclasses import replace

import numpy as np

from gbdtlr_export.inputs.matrices import chosen_columns
from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder
from gbdtlr_export.measures.sampling import full_log_weights
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.profiles.binnings import fullest_features
from gbdtlr_export.profiles.making import make_profile
from gbdtlr_export.profiles.profile import FEWEST_ROWS, Profile
from gbdtlr_export.profiles.samples import Sample, chosen_rows, new_if_held_out
from gbdtlr_export.training.data.folds import LATEST_SHARE
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.rare_categories import MOST_CATEGORIES
from gbdtlr_export.training.data.sparse_values import SparseValues


def training_profile(model: Model, rows: Rows, validation: Rows | None, rate: float) -> Profile:
    """`rate` is the share of the full log's negatives that is left in both kinds of rows."""
    narrow = NarrowEncoder(model)
    sample, is_latest = _sample(narrow, rows, rate), _latest(rows)
    new = {
        at: new_if_held_out(
            feature,
            rows.values[:, narrow.columns.item(at)],
            rows.sizes,
            groups=rows.groups,
            is_latest=is_latest,
            most_categories=MOST_CATEGORIES,
        )[sample.chosen]
        for at, feature in fullest_features(narrow.model).items()
    }
    latest = [] if is_latest is None else [w * is_latest[sample.chosen] for w in sample.weightings]
    samples = [replace(sample, new=new, weightings=[*sample.weightings, *filter(np.any, latest)])]
    if validation is not None and validation.observations >= FEWEST_ROWS:
        held = _sample(narrow, validation, rate)  # whose weights stand in for the thinning
        samples.append(replace(held, weightings=held.weightings[:1]))
    return make_profile(narrow, samples)


def _sample(narrow: NarrowEncoder, rows: Rows, rate: float) -> Sample:
    def take(chosen: Array) -> Array:
        part = rows.values[chosen]
        if isinstance(part, SparseValues):
            return np.asarray(chosen_columns(part.matrix(), narrow.columns).toarray())
        return narrow.narrowed(part)

    chosen = chosen_rows(narrow.model, rows.sizes)
    repeats = np.asarray(full_log_weights(rows.labels[chosen], rate, np.ones(len(chosen))))
    # Weights may undo a sampling, which traffic then follows, or only say which rows matter.
    weighed = [] if rows.weights is None else [repeats * (rows.weights / rows.sizes)[chosen]]
    groups = None if rows.groups is None else rows.groups[chosen]
    return Sample(chosen, take, [*weighed, repeats], groups=groups)


def _latest(rows: Rows) -> Array | None:
    """Which rows are the latest, if there are times and enough such rows."""
    if rows.times is None:
        return None
    start = np.quantile(rows.times, 1 - LATEST_SHARE, method="inverted_cdf", weights=rows.sizes)
    is_latest = rows.times >= max(start, rows.times.min() + 1)
    return is_latest if rows.sizes[is_latest].sum() >= FEWEST_ROWS else None
