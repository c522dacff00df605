"""Trees and regressions that the user supplies."""

import lightgbm
import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from xgboost import XGBClassifier

import gbdtlr_export as gx
from tests.support.exactness import assert_exact
from tests.support.training import assert_served_exactly, normalized_entropy, quick, small_trees

FEW = {"n_estimators": 4, "max_depth": 3}
XGB = FEW | {"n_jobs": 1}
TREES = {
    "lightgbm": small_trees(),
    "dart": small_trees(boosting_type="dart"),
    "linear trees": small_trees(linear_tree=True),
    "zero as missing": small_trees(zero_as_missing=True),
    "lightgbm stopping": small_trees(early_stopping_rounds=2, learning_rate=0.5),
    "lightgbm regressor": lightgbm.LGBMRegressor(n_estimators=4, verbose=-1),
    "xgboost": XGBClassifier(**XGB),
    "xgboost categories": XGBClassifier(**XGB, enable_categorical=True),
    "xgboost stopping": XGBClassifier(**XGB, early_stopping_rounds=1, missing=1),
    "boosting": ensemble.GradientBoostingClassifier(**FEW),
    "histogram": ensemble.HistGradientBoostingClassifier(max_iter=4, max_depth=3),
    "forest": ensemble.RandomForestClassifier(n_estimators=3),
    "extra": ensemble.ExtraTreesClassifier(**FEW),
    "embedding": ensemble.RandomTreesEmbedding(**FEW),
}


@pytest.mark.parametrize("name", TREES)
def test_every_library_trains_on_strings_ids_and_gaps(name, clicks, fresh_clicks):
    X, y = clicks[0][:1500], np.where(clicks[1][:1500], "yes", "no")
    fit = quick(trees=TREES[name], linear=None).fit(X, y)
    assert_served_exactly(fit, fresh_clicks[0][:300])
    chances = fit.predict_proba(fresh_clicks[0][:3000])[:, 1]
    assert normalized_entropy(fresh_clicks[1][:3000], chances) < 0.99


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "boosting", "histogram", "forest"])
def test_every_library_trains_on_several_classes(name, clicks):
    X, y = clicks[0][:400], clicks[1][:400] + (clicks[0]["hour"][:400] > 12)
    assert_served_exactly(quick(trees=TREES[name]).fit(X, y), X)


@pytest.mark.parametrize("name", ["lightgbm", "xgboost categories", "histogram"])
def test_frozen_trees_read_categories_as_they_were_trained_to(name, clicks):
    X, y = clicks[0].drop(columns="ad_id"), clicks[1]
    X = X.astype(dict.fromkeys(["device", "country", "site", "topic"], "category"))
    X["country"] = X["country"].cat.rename_categories(ascii)
    trees = clone(TREES[name]).fit(X[:1500], y[:1500])
    before = trees.predict_proba(X)
    fit = quick(trees=FrozenEstimator(trees), linear=None).fit(X[1500:], y[1500:])
    assert fit.trees_ is trees
    assert (trees.predict_proba(X) == before).all()
    assert_served_exactly(fit, X[X.columns[::-1]])
    if name == "lightgbm":
        assert (fit.apply(X) == trees.predict(X, pred_leaf=True)).all()


@pytest.mark.parametrize("name", ["boosting", "forest", "embedding"])
def test_frozen_trees_on_numbers_with_ids_among_them(name):
    X, y = load_iris(return_X_y=True)
    X = np.column_stack((X, y * 7 % 5))
    trees = clone(TREES[name]).fit(X, y)
    fit = quick(trees=FrozenEstimator(trees), categorical=[4]).fit(X, y)
    assert (fit.apply(X) == trees.apply(X).reshape(len(X), -1)).all()
    assert [term.size for term in fit.to_model().regression.category_terms] == [3]
    assert_served_exactly(fit, X)


def test_given_parts_are_used_as_given():
    X, y = load_iris(return_X_y=True)
    trees = ensemble.GradientBoostingClassifier(**FEW, random_state=3)
    linear = LogisticRegression(C=0.3)
    weights = 1 + np.arange(len(y)) % 3
    fit = gx.GBDTLRClassifier(trees, linear, passthrough=False).fit(X, y, weights)
    assert not hasattr(trees, "estimators_")
    assert not hasattr(linear, "coef_")
    assert (fit.apply(X) == trees.fit(X, y, weights).apply(X).reshape(len(X), -1)).all()
    leaves = fit.transform(X)
    assert_exact(fit.predict_proba(X), linear.fit(leaves, y, weights).predict_proba(leaves), 1e-9)


def test_labels_reach_early_stopping_and_class_weights_as_themselves(clicks):
    X, y = clicks[0][:600], clicks[1][:600]

    def fit(no, yes):
        trees = small_trees(early_stopping_round=1, class_weight={yes: 2})
        labels = np.where(y, yes, no)
        return quick(trees=trees).fit(X[:400], labels[:400], validation=(X[400:], labels[400:]))

    assert_exact(fit(1, 2).predict_proba(X), fit(0, 1).predict_proba(X))


@pytest.mark.parametrize("name", ["histogram", "forest", "extra"])
def test_scikit_learn_takes_its_categorical_columns_by_name(name, clicks):
    if not hasattr(TREES[name], "categorical_features"):
        pytest.skip("needs scikit-learn 1.10")
    trees = clone(TREES[name]).set_params(categorical_features=["hour", "device"])
    fit = quick(trees=trees).fit(*clicks)
    assert fit.trees_.is_categorical_[:2].tolist() == [True, False]
    assert_served_exactly(fit, clicks[0][:200])


@pytest.mark.parametrize("name", ["lightgbm", "xgboost", "forest"])
def test_sparse_rows_score_like_dense_ones(name):
    X = sparse.random(300, 6, density=0.4, random_state=0, format="csr")
    X.data -= 0.5
    y = np.ravel(X[:, :2].sum(axis=1)) > 0
    fit = quick(trees=TREES[name]).fit(X, y)
    assert_exact(fit.predict_proba(X.toarray()), fit.predict_proba(X))
    assert_served_exactly(fit, X)
    if name == "xgboost":
        assert (fit.apply(X.toarray()) == clone(TREES[name]).fit(X, y).apply(X)).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_sparse_penalties_leave_zero_weights(l1_ratio, clicks):
    linear = SGDClassifier("log_loss", penalty="elasticnet", l1_ratio=l1_ratio, alpha=0.003)
    fit = quick(linear=linear).fit(*clicks)
    assert (fit.to_model().regression.weights == 0).mean() > 0.5
    assert_served_exactly(fit, clicks[0][:200])


def test_liblinear_takes_the_matrix(clicks):
    fit = quick(linear=LogisticRegression(solver="liblinear", C=0.05)).fit(*clicks)
    assert_served_exactly(fit, clicks[0][:200])


@pytest.mark.parametrize(
    ("loss", "classes"), [("modified_huber", 2), ("log_loss", 3), ("hinge", 2)]
)
def test_other_links_are_refused(loss, classes):
    X, y = load_iris(return_X_y=True)
    with pytest.raises(gx.GbdtlrError, match="Use LogisticRegression"):
        quick(linear=SGDClassifier(loss)).fit(X, y % classes)


class Counting(LogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.rows_ = X.shape[0]
        return super().fit(X, y, sample_weight)


def test_holdout_gives_each_part_its_own_rows(clicks):
    fit = quick(linear=Counting(max_iter=500), holdout=0.3).fit(*clicks)
    root = fit.trees_.booster_.dump_model()["tree_info"][0]["tree_structure"]
    assert (root["internal_count"], fit.linear_.rows_) == (1750, 750)


def test_holdout_works_with_the_defaults(clicks):
    fit = gx.GBDTLRClassifier(holdout=0.5, random_state=0).fit(clicks[0][:600], clicks[1][:600])
    assert fit.metrics_["rows"] == pytest.approx(300, abs=1)
    assert_served_exactly(fit, clicks[0][:200])


def test_leaf_counts_are_rows_even_where_the_library_keeps_hessians():
    X, y = load_iris(return_X_y=True)
    fit = quick(trees=TREES["xgboost"], passthrough=False).fit(X, y)
    model = fit.to_model()
    counts = model.forest.leaf_counts[model.forest.one_hot_order]
    assert counts.tolist() == np.ravel(fit.transform(X).sum(axis=0)).tolist()
    assert model.metadata["leaf_counts"] == "rows"
    leaves = [np.unique(tree) for tree in fit.apply(X).T]
    adopted = gx.GBDTLRClassifier.from_fitted(fit.trees_, fit.linear_, leaves)
    assert adopted.to_model().metadata["leaf_counts"] == "hessians"


def test_xgboost_takes_its_interaction_constraints_by_name(clicks):
    X, y = clicks[0][["hour", "position", "bid", "age"]], clicks[1]
    groups = [["hour", "bid"], ["position", "age"]]
    trees = XGBClassifier(**XGB, interaction_constraints=groups)
    assert (quick(trees=trees).fit(X, y).apply(X) == clone(trees).fit(X, y).apply(X)).all()
