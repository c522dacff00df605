"""Quick estimators and checks for the tests of training."""

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from gbdtlr_export import GBDTLRClassifier, Scorer
from gbdtlr_export.inputs.encoder import Encoder
from tests.support.exactness import assert_exact
from tests.support.random_models import edge_rows


def small_trees(**options):
    settings = {"n_estimators": 8, "num_leaves": 6, "verbose": -1, "n_jobs": 1}
    return LGBMClassifier(**settings | options)


def quick(**options):
    """Given parts, so that nothing is tuned."""
    parts = {"trees": small_trees(), "linear": LogisticRegression(C=0.1, max_iter=500)}
    return GBDTLRClassifier(**parts | {"random_state": 0} | options)


def normalized_entropy(y, chances):
    return log_loss(y, chances) / log_loss(y, np.full(len(y), np.mean(y)))


def assert_served_exactly(estimator, X):
    """On these rows, and on rows at every edge of the model."""
    model = estimator.to_model()
    scorer = Scorer(model)
    for rows in (X, Encoder(model.schema).decode(edge_rows(model, 300))):
        expected = estimator.predict_proba(rows)
        assert_exact(scorer.predict(rows), expected[:, 1] if model.outputs == 1 else expected)
        assert (scorer.predict_leaves(rows) == estimator.apply(rows)).all()
