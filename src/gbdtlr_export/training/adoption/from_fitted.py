"""The work of `GBDTLRClassifier.from_fitted`."""

from collections.abc import Sequence
from typing import Any, Literal

from gbdtlr_export.errors import UnsupportedError
from gbdtlr_export.training.adoption.layouts import read_layout
from gbdtlr_export.training.design import check_logistic
from gbdtlr_export.training.fitting import Fitted
from gbdtlr_export.training.trees import frozen_trees


def from_fitted(
    trees: Any,
    linear: Any,
    encoder: Any,
    *,
    numeric: Literal["before", "after"] | None,
    numeric_columns: Sequence[str | int] | None,
    num_leaves: int | None,
    example: Any,
    scores: Any,
    shift: int,
) -> Fitted:
    """Adopt trees and a regression that were trained elsewhere.

    Parameters
    ----------
    trees
        A fitted ensemble, or the path of a LightGBM or XGBoost model file.
    encoder
        The fitted `OneHotEncoder`, or each tree's leaf ids in column order. Without one, the
        regression's feature names must end in tree and leaf, like `gbdt_leaf_3_17`, or
        LightGBM's leaves must lie at `tree * num_leaves + leaf`.
    numeric, numeric_columns
        Where the regression has original numeric columns beside the leaves, and which (by
        default all). Not needed if it has feature names.
    num_leaves
        The columns given to each tree, if that is not the trees' own `num_leaves`.
    example
        Rows in the form used in training, as for `convert`.
    """
    if scores is not None or shift:
        raise UnsupportedError("`scores` and `shift` are not supported yet. Pass `encoder`.")
    adopted = frozen_trees(trees, example)
    check_logistic(linear)
    design = read_layout(adopted, linear, encoder, numeric, numeric_columns, num_leaves)
    return Fitted(adopted, design, linear, {})
