"""The default trees: LightGBM, with settings that suit the table's size."""

from typing import Any

import numpy as np
from lightgbm import LGBMClassifier

from gbdtlr_export.training.data.labelled_rows import Rows

LARGE_TABLE = 200_000
_ROUNDS_FOR_A_ROW = 5  # a few held-out rows can keep improving by luck


def default_trees(rows: Rows | None = None) -> Any:
    """Small, well regularized trees that stop early; given the rows, sized for them."""
    trees = LGBMClassifier(
        n_estimators=1000,
        early_stopping_round=40,
        num_leaves=12,
        learning_rate=0.05,
        colsample_bytree=0.6,
        reg_lambda=5.0,
        cat_smooth=30,
        cat_l2=30,
        min_data_per_group=20,
        verbose=-1,
    )
    if rows is None:
        return trees
    if rows.observations > LARGE_TABLE:
        trees.set_params(num_leaves=32, learning_rate=0.1, early_stopping_round=20)
    if rows.outputs > 1:  # each round then costs a tree for every class
        rounds = max(100, 1500 // rows.outputs)
        trees.set_params(n_estimators=rounds, learning_rate=0.15, early_stopping_round=15)
    return trees.set_params(
        n_estimators=min(trees.n_estimators, _ROUNDS_FOR_A_ROW * rows.observations),
        colsample_bytree=round(float(np.clip(1.6 * rows.values.shape[1] ** -0.35, 0.2, 1)), 2),
        min_child_samples=int(np.clip(rows.observations // 25, 1, 20)),
        early_stopping_min_delta=1e-4 * rows.entropy,
    )


def limits_for_counted_rows(trees: Any, rows_per_observation: float) -> dict[str, Any]:
    """The trees' limits that are meant in observations, restated in LightGBM's rows."""
    given = trees.get_params()
    amounts = ("reg_lambda", "cat_smooth", "cat_l2", "min_child_weight")
    changes = {name: given[name] * rows_per_observation for name in amounts}
    for name in ("min_child_samples", "min_data_per_group"):
        changes[name] = max(1, round(given[name] * rows_per_observation))
    return changes | {"min_data_in_bin": 1}
