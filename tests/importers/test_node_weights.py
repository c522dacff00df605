"""scikit-learn's trees weigh their nodes as the shap package reads them."""

import numpy as np
import pytest
from sklearn import ensemble

import gbdtlr_export as gx
from tests.support.exactness import assert_exact

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 4)).astype(np.float32)
Y, WEIGHTS = X[:, 0] * X[:, 1] + X[:, 2] > 0, RANDOM.random(300)


def test_the_expected_score_is_the_mean_over_each_trees_own_weighted_sample():
    forest = ensemble.RandomForestRegressor(3, max_depth=5, random_state=0).fit(X, Y, WEIGHTS)
    found = gx.Scorer(gx.convert(forest)).predict_contributions(X[:1])
    assert_exact(found[0, -1], sum(tree.tree_.value[0].item() for tree in forest.estimators_))


@pytest.mark.integrations
@pytest.mark.parametrize(
    "source",
    [
        ensemble.RandomForestRegressor(4, random_state=0),
        ensemble.RandomForestClassifier(4, class_weight="balanced", random_state=0),
        ensemble.ExtraTreesRegressor(4, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=5, subsample=0.7, random_state=0),
        ensemble.HistGradientBoostingRegressor(max_iter=5),
    ],
    ids=lambda source: type(source).__name__,
)
def test_contributions_are_the_shap_packages(source):
    shap = pytest.importorskip("shap")
    model = gx.convert(source.fit(X, Y, sample_weight=WEIGHTS))
    theirs = shap.TreeExplainer(source)(X[:40])
    expected = np.concatenate((theirs.values, theirs.base_values[:, None]), axis=1)
    found = gx.Scorer(model).predict_contributions(X[:40]) * model.link_scale
    assert_exact(found, expected[..., 1] if expected.ndim == 3 else expected)
