"""Which columns move a model's scores, judged from the model alone."""

from dataclasses import dataclass

import numpy as np

from gbdtlr_export.insight.explain.effects import TreeEffects
from gbdtlr_export.measures.metrics import ratio
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.baseline import mean_factors


@dataclass(frozen=True)
class Importance:
    """One column's part in a model.

    Attributes
    ----------
    effect
        Its share of the summed standard deviations of the score's terms.
        Unlike the others, this counts the regression.
    gain, splits
        Its share of the split gain, and its number of splits, in the source library's trees.
        A split on a derived column counts as a split for each column of its key.
    """

    column: str
    effect: float
    gain: float
    splits: int


def feature_importance(model: Model) -> list[Importance]:
    """Every column, the one of greatest effect first."""
    forest, width, trees = model.forest, model.extended_width, TreeEffects(model)
    columns = forest.split_columns
    source = slice(forest.split_offsets[model.source_trees])
    splits = _shared_out(model, np.bincount(columns[source], minlength=width), divided=False)
    gains = _shared_out(model, np.bincount(columns[source], forest.gains[source], width) + 0.0)
    effects = _shared_out(
        model, np.bincount(columns, trees.split_spreads(), width) + _term_spreads(model)
    )
    effect, gain, names = effects.sum(), gains.sum(), model.feature_names
    return [
        Importance(names[at], ratio(effects[at], effect), ratio(gains[at], gain), splits.item(at))
        for at in np.argsort(-effects, kind="stable")
    ]


def _shared_out(model: Model, amounts: Array, *, divided: bool = True) -> Array:
    """Amounts by column of the extended rows, as amounts by input column.

    Those of a keyed table are divided equally among its columns, or else count in full for each.
    """
    starts = model.table_columns
    shared = amounts[: starts[0]].copy()
    for at, table in enumerate(model.tables):
        total = amounts[starts[at] : starts[at + 1]].sum(axis=0)
        shared[table.columns] += total / len(table.columns) if divided else total
    return shared


def _term_spreads(model: Model) -> Array:
    """For each column of the extended rows, the standard deviation of its terms in the regression.

    AdaGrad's sums of squared gradients grow with a number's mean square. Where a model has kept
    nothing, categories are taken as equally common and numbers as standardized.
    """
    regression = model.regression
    squares = regression.gradient_squares
    known = np.zeros(len(regression.weights)) if squares is None else squares.sum(axis=1)
    spreads = np.zeros(model.extended_width)
    rows = regression.term_rows
    factors = np.append(np.zeros(rows[0]), mean_factors(model))
    terms = regression.category_terms + regression.numeric_terms
    for at, term in enumerate(terms):
        own = slice(rows[at], rows[at + 1])
        weights, uses = regression.weights[own], known[own]
        if at < len(regression.category_terms):
            shares = factors[own] if factors[own].any() else np.full(len(uses), 1 / len(uses))
            weights = weights - shares @ weights
        else:
            shares = uses / known[0] if known[0] else np.array([1.0, 0.0])
        spreads[term.column] += np.sqrt((shares @ weights**2).sum())
    return spreads
