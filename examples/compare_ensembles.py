"""The classic comparison, on one ROC plot: ensembles alone, and with a regression on their leaves.

Needs the `plot` extra. Writes the picture to the path given, or to a temporary folder.
"""

import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    GradientBoostingClassifier,
    RandomForestClassifier,
    RandomTreesEmbedding,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import train_test_split

import gbdtlr_export as gx

X, y = make_classification(20_000, 12, n_informative=6, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

small = {"n_estimators": 10, "max_depth": 4, "random_state": 0}
forest, boosting = RandomForestClassifier(**small), GradientBoostingClassifier(**small)


def with_regression(trees):
    """Half of the rows grow the trees, and the other half weigh their leaves."""
    linear = LogisticRegression(max_iter=1000)
    return gx.GBDTLRClassifier(trees, linear, passthrough=False, holdout=0.5, random_state=0)


contenders = [
    ("RF", forest, "C0--"),
    ("RF + LR", with_regression(forest), "C0-"),
    ("GBDT", boosting, "C1--"),
    ("GBDT + LR", with_regression(boosting), "C1-"),
    ("Random trees + LR", with_regression(RandomTreesEmbedding(**small)), "C2-"),
]

figure = Figure(figsize=(6, 5), layout="constrained")
axes = figure.subplots()
for name, estimator, style in contenders:
    scores = estimator.fit(X_train, y_train).predict_proba(X_test)[:, 1]
    label = f"{name} (AUC {roc_auc_score(y_test, scores):.3f})"
    axes.plot(*roc_curve(y_test, scores)[:2], style, label=label)
    print(label)
axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 0.4), ylim=(0.6, 1))
axes.set_title("Ten trees of depth 4: the top left of the ROC curve")
axes.legend(loc="lower right")

path = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(tempfile.mkdtemp()) / "roc.png"
figure.savefig(path, dpi=100)
print(f"Wrote {path}")
