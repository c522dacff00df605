"""A custom objective leaves a model without a link, unless `link=` gives it one."""

import json

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from scipy.special import expit, softmax

import gbdtlr_export as gx
from gbdtlr_export.cli import main
from gbdtlr_export.errors import InputError, UnsupportedError
from tests.support.exactness import FLOAT32, SCORER, assert_exact

X = np.random.default_rng(0).normal(size=(200, 3))
LABELS = {2: (X[:, 0] > 0) * 1, 3: np.digitize(X[:, 0], [-0.5, 0.5])}
LINKS = {None: np.asarray, "sigmoid": expit, "exp": np.exp, "softmax": lambda x: softmax(x, 1)}


def squared(labels, raw):
    wanted = labels if raw.ndim == 1 else np.eye(raw.shape[1])[labels.astype(int)]
    return raw - wanted, np.ones_like(raw)


def of_data(raw, data):
    return squared(data.get_label(), raw)


def assert_converts(source, link, raw, tolerance=SCORER):
    model = gx.convert(source, link=link)
    assert_exact(gx.Scorer(model).predict(X), LINKS[link](raw), tolerance)
    assert gx.verify(model, source, X, exported=[]).ok
    return model


@pytest.mark.parametrize(
    ("classes", "link"), [(2, None), (2, "sigmoid"), (2, "exp"), (3, None), (3, "softmax")]
)
def test_lightgbm(classes, link, tmp_path):
    names = np.array(["a", "b", "c"])[:classes]
    wrapper = lgb.LGBMClassifier(objective=squared, n_estimators=2, num_leaves=4, verbose=-1)
    booster = wrapper.fit(X, names[LABELS[classes]]).booster_
    booster.save_model(tmp_path / "m.txt")
    models = [assert_converts(s, link, booster.predict(X)) for s in (tmp_path / "m.txt", wrapper)]
    has_classes = link in ("sigmoid", "softmax")
    wanted = [tuple(range(classes)), tuple(names)] if has_classes else [None, None]
    assert [model.classes for model in models] == wanted


def test_xgboost_keeps_its_base_score_as_a_margin():
    data = xgb.DMatrix(X, LABELS[2])
    booster = xgb.train({"max_depth": 2}, data, 2, obj=of_data)
    for link in (None, "sigmoid"):
        assert_converts(booster, link, booster.predict(data), FLOAT32)
    wrapper = xgb.XGBRegressor(objective=squared, n_estimators=2, max_depth=2).fit(X, LABELS[2])
    assert_converts(wrapper, "sigmoid", wrapper.predict(X), FLOAT32)


def test_the_flag_and_a_saved_model(tmp_path):
    booster = lgb.train({"objective": of_data, "verbose": -1}, lgb.Dataset(X, LABELS[2]), 2)
    booster.save_model(source := tmp_path / "m.txt")
    assert main(["convert", str(source), "--link", "sigmoid", "--out", str(tmp_path / "m")]) == 0
    model = gx.load(tmp_path / "m")
    assert_exact(gx.Scorer(model).predict(X), expit(booster.predict(X)))
    assert gx.verify(model, source, exported=[]).ok
    for link, cause in (("softmax", "a score for each class"), ("logit", "Give one of")):
        with pytest.raises(InputError, match=cause):
            gx.convert(source, link=link)


def test_a_source_with_its_own_link_takes_no_other():
    for source in (
        lgb.LGBMRegressor(n_estimators=1, verbose=-1),
        xgb.XGBRegressor(n_estimators=1),
        xgb.XGBClassifier(n_estimators=1, objective=squared),
    ):
        with pytest.raises(InputError, match="records its own link"):
            gx.convert(source.fit(X, LABELS[2]), link="sigmoid")


def test_one_expectile_has_no_link_and_several_are_refused(tmp_path):
    """XGBoost 3.4 writes them as it does a squared error, but for the name."""

    def saved(y):
        booster = xgb.train({"max_depth": 2}, xgb.DMatrix(X, y), 2)
        document = json.loads(booster.save_raw("json"))
        document["learner"]["objective"] = {"name": "reg:expectileerror"}
        (tmp_path / "m.json").write_text(json.dumps(document))
        return gx.convert(tmp_path / "m.json")

    assert saved(X[:, 0]).link == "identity"
    with pytest.raises(UnsupportedError, match="several expectiles"):
        saved(X[:, :2])


def test_a_subclass_with_its_own_probabilities_must_name_its_link():
    class Focal(lgb.LGBMClassifier):
        def predict_proba(self, X):
            return expit(self.booster_.predict(X))

    source = Focal(objective=squared, n_estimators=2, verbose=-1).fit(X, LABELS[2])
    with pytest.raises(InputError, match=r"its own `predict_proba`.*link="):
        gx.convert(source)
    assert_exact(gx.Scorer(gx.convert(source, link="sigmoid")).predict(X), source.predict_proba(X))


def test_catboost_takes_a_link_where_it_records_no_loss():
    from tests.support.catboost_models import QUIET, catboost

    parts = [
        catboost.CatBoostRegressor(2, depth=2, loss_function=loss, **QUIET).fit(X, X[:, 0])
        for loss in ("RMSE", "MAE")
    ]
    source = catboost.sum_models(parts)
    assert assert_converts(source, "sigmoid", source.predict(X)).classes == (0, 1)
    with pytest.raises(InputError, match="records its own link"):
        gx.convert(parts[0], link="sigmoid")
