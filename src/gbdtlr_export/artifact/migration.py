"""Turning a model of an earlier format into today's form of it, with the same id and scores."""

from dataclasses import replace

import numpy as np

from gbdtlr_export.model import BoostedLeaves, Model, Regression
from gbdtlr_export.model.arrays import owners_of


def migrated(model: Model, format_version: int) -> Model:
    """Format 2 only adds to format 1, which however gave a booster's leaves a weight per class."""
    regression, offsets = model.regression, model.forest.leaf_offsets
    is_bare = not regression.term_columns and regression.gradient_squares is None
    if format_version > 1 or model.outputs == 1 or not is_bare:
        return model
    weights = regression.leaf_weights
    # By their bits, since the id tells -0.0 from 0.0.
    serves = np.logical_or.reduceat(weights.view(np.int64) != 0, offsets[:-1])
    if serves.sum(axis=1).max() > 1:
        return model
    outputs = serves.argmax(axis=1)[owners_of(offsets)]
    boosted = BoostedLeaves(weights[np.arange(len(weights)), outputs], outputs)
    return replace(model, regression=Regression(regression.weights[:1], boosted=boosted))
