from math import isnan

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

from gbdtlr_export.measures.metrics import calibration, log_loss, normalized_entropy


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("weighted", [False, True])
def test_losses_match_scikit_learn(classes, weighted):
    rng = np.random.default_rng(0)
    labels, table = rng.integers(classes, size=300), rng.dirichlet(np.ones(classes), 300)
    table[:10] = np.eye(classes)[0]
    weights = rng.random(300) if weighted else None
    rates = np.average(np.eye(classes)[labels], axis=0, weights=weights)
    loss = sklearn_metrics.log_loss(labels, table, sample_weight=weights)
    base = sklearn_metrics.log_loss(labels, np.tile(rates, (300, 1)), sample_weight=weights)

    for probabilities in [table, table[:, 1], table[:, 1:]] if classes == 2 else [table]:
        assert log_loss(labels, probabilities, weights) == pytest.approx(loss, rel=1e-12)
        assert normalized_entropy(labels, probabilities, weights) == pytest.approx(loss / base)


def test_calibration_is_predicted_over_observed_positives():
    labels, positive = np.array([1, 0, 0, 1]), np.array([0.9, 0.5, 0.6, 1.0])
    assert calibration(labels, positive) == pytest.approx(1.5)
    assert calibration(labels, np.column_stack((1 - positive, positive))) == pytest.approx(1.5)
    assert calibration(labels, positive, np.array([2, 0, 1, 1])) == pytest.approx(3.4 / 3)


def test_calibration_of_several_classes_is_the_worst_one():
    assert calibration(np.array([0, 1, 2, 2]), np.tile([0.3, 0.1, 0.6], (4, 1))) == 0.4


def test_what_the_rows_leave_undefined_is_nan():
    negatives, probabilities = np.zeros(3, int), np.full(3, 0.2)
    assert isnan(normalized_entropy(negatives, probabilities))
    assert isnan(calibration(negatives, probabilities))
    for measure in (log_loss, normalized_entropy, calibration):
        assert isnan(measure(negatives[:0], probabilities[:0]))
        assert isnan(measure(negatives, probabilities, np.zeros(3)))
