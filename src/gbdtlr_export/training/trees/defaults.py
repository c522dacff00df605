"""The default trees: LightGBM, with settings that suit the table's size."""

from typing import Any

import numpy as np
from lightgbm import LGBMClassifier

from gbdtlr_export.training.data.labelled_rows import Rows

_MEDIUM_TABLE, LARGE_TABLE = 50_000, 200_000
_SLOW_PACE, _FAST_PACE = 0.05, 0.1
_ROUNDS_FOR_A_ROW = 5  # a few held-out rows can keep improving by luck
_FAST_FALL = 0.001  # of the loss, over the last tenth of the rounds


def default_trees(rows: Rows | None = None) -> Any:
    """Small, well regularized trees that stop early; given the rows, sized for them."""
    trees = LGBMClassifier(
        n_estimators=1000,
        early_stopping_round=40,
        num_leaves=12,
        learning_rate=_SLOW_PACE,
        colsample_bytree=0.6,
        reg_lambda=5.0,
        cat_smooth=30,
        cat_l2=30,
        min_data_per_group=20,
        verbose=-1,
    )
    if rows is None:
        return trees
    if rows.observations > _MEDIUM_TABLE:
        trees.set_params(learning_rate=_FAST_PACE, early_stopping_round=20)
    if rows.observations > LARGE_TABLE:
        trees.set_params(num_leaves=32)
    if rows.outputs > 1:  # each round then costs a tree for every class
        rounds = max(100, 1500 // rows.outputs)
        trees.set_params(n_estimators=rounds, learning_rate=0.15, early_stopping_round=15)
    return trees.set_params(
        n_estimators=min(trees.n_estimators, _ROUNDS_FOR_A_ROW * rows.observations),
        colsample_bytree=round(float(np.clip(1.6 * rows.values.shape[1] ** -0.35, 0.2, 1)), 2),
        min_child_samples=int(np.clip(rows.observations // 25, 1, 20)),
        early_stopping_min_delta=1e-4 * rows.entropy,
    )


def is_cut_short(fitted: Any, rows: Rows) -> bool:
    """Whether trees that were to stop early ran out of rounds while the loss still fell fast."""
    (losses,) = fitted.evals_result_["valid_0"].values()
    if not fitted.n_estimators <= len(losses) < _ROUNDS_FOR_A_ROW * rows.observations:
        return False
    return bool(min(losses) < min(losses[: -len(losses) // 10]) * (1 - _FAST_FALL))


def with_more_rounds(trees: Any) -> dict[str, Any]:
    """Settings for trees that were cut short. Longer steps keep the model from growing as much."""
    pace = max(trees.learning_rate, _FAST_PACE)
    return {"n_estimators": 2 * trees.n_estimators, "learning_rate": pace}


def with_random_thresholds(trees: Any) -> dict[str, Any]:
    """Settings for smoother trees. Each split gains less, so there are more of them."""
    larger = {"num_leaves": 2 * trees.num_leaves, "reg_lambda": 4 * trees.reg_lambda}
    return {"extra_trees": True, **larger}


def with_shorter_steps(trees: Any, rows: Rows) -> dict[str, Any]:
    """Settings to polish trees that were tuned at the fast pace; none if not worth the time."""
    if rows.outputs > 1 or rows.observations > LARGE_TABLE or trees.learning_rate <= _SLOW_PACE:
        return {}
    return {"learning_rate": _SLOW_PACE, "early_stopping_round": 2 * trees.early_stopping_round}


def limits_for_counted_rows(trees: Any, rows_per_observation: float) -> dict[str, Any]:
    """The trees' limits that are meant in observations, restated in LightGBM's rows."""
    given = trees.get_params()
    amounts = ("reg_lambda", "cat_smooth", "cat_l2", "min_child_weight")
    changes = {name: given[name] * rows_per_observation for name in amounts}
    for name in ("min_child_samples", "min_data_per_group"):
        changes[name] = max(1, round(given[name] * rows_per_observation))
    return changes | {"min_data_in_bin": 1}
