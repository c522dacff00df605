"""Adopt a LightGBM booster and a regression with a column at `tree * num_leaves + leaf`."""

import lightgbm
import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx

X, y = make_classification(2000, 10, n_informative=6, random_state=0)

# What you already have: the leaves, then the original columns.
settings = {"objective": "binary", "num_leaves": 64, "num_threads": 1, "verbose": -1}
booster = lightgbm.train(settings, lightgbm.Dataset(X, y), num_boost_round=10)
one_hot = np.zeros((len(X), 10 * 64))
np.put_along_axis(one_hot, np.arange(10) * 64 + booster.predict(X, pred_leaf=True), 1, axis=1)
features = np.hstack((one_hot, X))
linear = LogisticRegression(max_iter=1000).fit(features, y)
before = linear.predict_proba(features)[:, 1]

# Nothing records which column is which, so a few rows and their scores show it.
adopted = gx.GBDTLRClassifier.from_fitted(booster, linear, example=X[:20], scores=before[:20])
model = gx.convert(adopted)
print(f"Largest difference: {abs(gx.Scorer(model).predict(X) - before).max():.1e}")
