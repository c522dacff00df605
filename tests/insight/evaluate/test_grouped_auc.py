import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.insight import evaluate
from gbdtlr_export.insight.evaluate.curves import Ranking
from gbdtlr_export.model import Column
from gbdtlr_export.scoring import Scorer
from tests.insight.small_models import ladder
from tests.support.random_models import edge_rows, random_model

STAIRS = ladder((Column("x"),), *((0, cut, False, False) for cut in (4, 3, 2, 1)))


def by_scikit_learn(y, scores, groups, weights):
    areas, sizes = [], []
    for group in set(groups) - {None}:
        rows = (groups == group) & (weights > 0)
        if len(set(y[rows])) == 2:
            areas.append(roc_auc_score(y[rows], scores[rows], sample_weight=weights[rows]))
            sizes.append(weights[rows].sum())
    return pytest.approx((np.average(areas, weights=sizes), len(areas)), rel=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_scikit_learn_s_auc_in_each_group_weighed_by_rows(weighted):
    rng = np.random.default_rng(0)
    X = {"x": rng.integers(6, size=300), "half": np.arange(300) % 2}
    y, scores = rng.random(300) < 0.6 - X["x"] / 10, Scorer(STAIRS).predict(X)
    users = np.array([None, *(2**62 + at for at in range(40))])[rng.integers(41, size=300)]
    weights = rng.integers(3, size=300) * 10.0 ** rng.integers(-6, 7, 300) if weighted else None
    found = evaluate(STAIRS, X | {"u": users}, y, sample_weight=weights, group="u", by="half")

    weights = np.ones(300) if weights is None else weights
    for quality, rows in ((found.overall, X["half"] >= 0), (found.groups[1], X["half"] == 1)):
        expected = by_scikit_learn(y, scores, users, weights * rows)
        assert (quality.grouped_auc, quality.ranked_groups) == expected
    assert found.to_dict()["grouped_auc"] == found.overall.grouped_auc
    assert "grouped AUC" in str(found)


def test_of_several_classes_each_is_ranked_against_the_rest():
    model, rng = random_model(0, outputs=3), np.random.default_rng(0)
    X = Encoder(model.schema).decode(edge_rows(model, 120))
    y, groups, scores = rng.integers(3, size=120), np.arange(120) % 3, Scorer(model).predict(X)
    areas = [roc_auc_score(y[at::3], scores[at::3], multi_class="ovr") for at in range(3)]
    assert evaluate(model, X, y, group=groups).overall.grouped_auc == pytest.approx(np.mean(areas))


def test_there_may_be_any_number_of_groups_and_none_need_have_both_classes():
    X, y = {"x": np.tile([0, 5], 5000)}, np.tile([1, 0], 5000)
    pairs = evaluate(STAIRS, X, y, group=np.arange(10_000) // 2).overall
    assert (pairs.grouped_auc, pairs.ranked_groups) == (1, 5000)
    for alone in (np.arange(10_000), [""] * 10_000, np.full(10_000, np.nan), [None] * 10_000):
        assert evaluate(STAIRS, X, y, group=alone).to_dict()["grouped_auc"] is None
    with pytest.raises(InputError, match="`group` has 2 values"):
        evaluate(STAIRS, X, y, group=[1, 2])


def test_the_calibration_interval_is_wilson_s_and_widens_on_a_sampled_log():
    rng = np.random.default_rng(0)
    scores = np.sort(rng.random(2000) ** 4)
    y = rng.random(2000) < scores
    expected = [binomtest(k, 200).proportion_ci(method="wilson") for k in y.reshape(10, -1).sum(1)]
    interval = Ranking(y, scores, None).calibration_curve()[2]
    np.testing.assert_allclose(interval.T, expected, atol=1e-7)
    np.testing.assert_allclose(
        Ranking(y, scores, np.full(2000, 7.0)).calibration_curve()[2], interval, atol=1e-12
    )

    covered = []
    for _ in range(60):
        scores = 0.2 * rng.random(5000)
        y = rng.random(5000) < scores
        kept = y | (rng.random(5000) < 0.1)
        ranking = Ranking(y[kept], scores[kept], np.where(y, 1, 10.0)[kept])
        predicted, _, (low, high) = ranking.calibration_curve()
        covered += list((low <= predicted) & (predicted <= high))
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)
