"""Adopt LightGBM and a regression on `pandas.get_dummies` columns named like gbdt_leaf_3_17."""

import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx

X, y = make_classification(2000, 10, n_informative=6, random_state=0)
frame = pd.DataFrame(X).add_prefix("I")

# What you already have: the original columns, then the leaves.
trees = LGBMRegressor(objective="binary", n_estimators=10, n_jobs=1, verbose=-1).fit(frame, y)
leaves = pd.DataFrame(trees.predict(frame, pred_leaf=True)).add_prefix("gbdt_leaf_")
features = frame.join(pd.get_dummies(leaves, columns=leaves.columns))
linear = LogisticRegression(max_iter=1000).fit(features, y)
before = linear.predict_proba(features)[:, 1]

# The regression's feature names say which column is which, and a few scores confirm it.
adopted = gx.GBDTLRClassifier.from_fitted(trees, linear, example=frame[:20], scores=before[:20])
model = gx.convert(adopted)
print(f"Largest difference: {abs(gx.Scorer(model).predict(frame) - before).max():.1e}")
