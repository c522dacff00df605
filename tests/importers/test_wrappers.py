"""Searches, `FrozenEstimator` and single trees, in any nesting with pipelines."""

import numpy as np
import pytest
from sklearn import model_selection, tree
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

import gbdtlr_export as gx
from tests.support.exactness import assert_exact

X = np.random.default_rng(0).normal(5, 2, size=(120, 3))
Y = X[:, 0] > X[:, 1]
TREE, DEPTHS = tree.DecisionTreeClassifier(random_state=0), {"max_depth": [2, 3]}
SCALED = make_pipeline(StandardScaler(), TREE)
STEP_DEPTHS = {"decisiontreeclassifier__max_depth": [2, 3]}


@pytest.mark.parametrize(
    "source",
    [
        tree.ExtraTreeClassifier(random_state=0),
        tree.DecisionTreeRegressor(random_state=0),
        model_selection.GridSearchCV(SCALED, STEP_DEPTHS, cv=2),
        model_selection.HalvingGridSearchCV(TREE, DEPTHS, cv=2, random_state=0),
        make_pipeline(
            MinMaxScaler(), model_selection.RandomizedSearchCV(SCALED, STEP_DEPTHS, n_iter=1, cv=2)
        ),
        make_pipeline(FrozenEstimator(MinMaxScaler().fit(X)), "passthrough", SCALED),
    ],
    ids=lambda source: type(source).__name__,
)
def test_a_wrapper_predicts_what_it_does_itself(source):
    frozen = FrozenEstimator(source.fit(X, Y))
    expected = source.predict_proba(X)[:, 1] if hasattr(source, "classes_") else source.predict(X)
    model = gx.convert(frozen)
    assert_exact(gx.Scorer(model).predict(X), expected)
    assert gx.verify(model, frozen, X, exported=[]).ok


def test_a_search_without_a_fitted_model_is_refused():
    search = model_selection.GridSearchCV(TREE, DEPTHS, cv=2)
    with pytest.raises(gx.InputError, match="GridSearchCV is not fitted"):
        gx.convert(search)
    with pytest.raises(gx.InputError, match=r"refit=False.*best_params_"):
        gx.convert(search.set_params(refit=False).fit(X, Y))


def test_a_subclass_of_pipeline_is_refused_with_advice_that_works():
    class Resampling(Pipeline):
        pass

    fitted = Resampling(clone(SCALED).steps).fit(X, Y)
    with pytest.raises(gx.UnsupportedError, match=r"Resampling.*`Pipeline` of its fitted steps"):
        gx.convert(fitted)
    model = gx.convert(Pipeline(fitted.steps))
    assert_exact(gx.Scorer(model).predict(X), fitted.predict_proba(X)[:, 1])


def test_a_tuned_threshold_is_refused_with_advice_that_works():
    tuned = model_selection.TunedThresholdClassifierCV(SCALED, cv=2).fit(X, Y)
    with pytest.raises(gx.UnsupportedError, match="`estimator_`"):
        gx.convert(tuned)
    assert_exact(gx.Scorer(gx.convert(tuned.estimator_)).predict(X), tuned.predict_proba(X)[:, 1])
