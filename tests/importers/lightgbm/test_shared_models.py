"""Other people's LightGBM files, against today's LightGBM and the outputs that came with them."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest

import gbdtlr_export as gx
from tests.support.exactness import assert_exact
from tests.support.shared import shared_path

GENLIN = ["gamma_AvgClaimAmount", "poisson_Frequency", "tweedie_PurePremium"]
LEAVES = ["lg_dart_breast_cancer", "lg_kddcup99", "lgmulticlass"]
LLEAVES = [
    *("NYC_taxi", "airline", "boston_housing", "leaf_scan", "mixed_categorical", "mtpl2"),
    *("multiclass", "pure_categorical", "single_tree", "tiniest_single_tree"),
]
MODELS = [
    *(f"leaves/genlin_fmtp_{name}.model" for name in GENLIN),
    *(f"leaves/{name}.model" for name in LEAVES),
    *(f"lleaves/{name}.txt" for name in LLEAVES),
    *("leaves/lg_breast_cancer.txt", "porto_seguro.txt"),
]


def table(name):
    return np.loadtxt(shared_path(f"models/leaves/{name}.gz"))


@pytest.mark.parametrize("name", MODELS)
def test_every_leaf_matches_lightgbm(name):
    path = shared_path(f"models/{name}")
    report = gx.verify(gx.convert(path), path)
    assert report.ok, report
    assert report.leaf_coverage == 1


def test_a_forest_whose_leaves_are_probabilities_is_refused():
    with pytest.raises(gx.UnsupportedError, match="random forest of format v2"):
        gx.convert(shared_path("models/leaves/lg_rf_iris.model"))


def test_pandas_categories_by_value():
    path = shared_path("models/lleaves/mtpl2.txt")
    booster, rng = lgb.Booster(model_file=path), np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(4, size=(200, 15)), columns=booster.feature_name())
    for name, listed in zip(("Region", "VehGas"), booster.pandas_categorical, strict=True):
        frame[name] = rng.choice([*listed, "other"], 200)
    expected = booster.predict(frame.astype({"Region": "category", "VehGas": "category"}))
    assert_exact(gx.Scorer(gx.convert(path)).predict(frame), expected)


@pytest.mark.parametrize(
    ("name", "rows", "method", "expected"),
    [
        *(
            (f"genlin_fmtp_{name}", f"genlin_fmtp_{name}_features", "predict", "true_predictions")
            for name in GENLIN
        ),
        ("lg_dart_breast_cancer", "breast_cancer_test", "predict", "true_predictions"),
        ("lg_kddcup99", "kddcup99_test", "predict_raw", "true_predictions"),
        ("lgmulticlass", "multiclass_test", "predict", "true_predictions"),
        ("lgmulticlass", "multiclass_test", "predict_raw", "true_raw_predictions"),
    ],
)
def test_expected_scores(name, rows, method, expected):
    model = gx.convert(shared_path(f"models/leaves/{name}.model"))
    X = table(f"{rows}.tsv")[:, -len(model.feature_names) :]
    assert_exact(getattr(gx.Scorer(model), method)(X), table(f"{name}_{expected}.txt"))


def test_expected_leaves():
    scorer = gx.Scorer(gx.convert(shared_path("models/leaves/lg_breast_cancer.txt")))
    leaves = scorer.predict_leaves(table("lg_breast_cancer_data.txt"))
    np.testing.assert_array_equal(leaves, table("lg_breast_cancer_data_pred_leaves.txt"))
