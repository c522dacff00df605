"""Adopt scikit-learn boosting, a OneHotEncoder fitted on `apply`, and a LogisticRegression."""

from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import gbdtlr_export as gx

X, y = make_classification(2000, 10, n_informative=6, random_state=0)

# What you already have.
trees = GradientBoostingClassifier(n_estimators=10, random_state=0).fit(X[:1000], y[:1000])
leaves = trees.apply(X)[:, :, 0]
encoder = OneHotEncoder(handle_unknown="ignore").fit(leaves[:1000])
linear = LogisticRegression(max_iter=1000).fit(encoder.transform(leaves[1000:]), y[1000:])
before = linear.predict_proba(encoder.transform(leaves))[:, 1]

# The same model, ready for `Scorer`, `save` and `to_onnx`.
model = gx.convert(gx.GBDTLRClassifier.from_fitted(trees, linear, encoder))
print(f"Largest difference: {abs(gx.Scorer(model).predict(X) - before).max():.1e}")
