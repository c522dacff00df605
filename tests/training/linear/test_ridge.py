import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.linear.column_blocks import Levels, Numbers
from gbdtlr_export.training.linear.ridge import Ridge, probabilities


@pytest.mark.parametrize("classes", [2, 3])
def test_the_solver_agrees_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    sizes, numbers = (4, 300), random.normal(size=(3, 800))
    codes = [random.integers(size, size=800) for size in sizes]
    y = (codes[0] + (numbers[0] > 0) + (random.random(800) < 0.3)) % classes
    rows = Rows(numbers.T, y, np.arange(classes), random.uniform(0.2, 3, 800))
    blocks = [*map(Levels.of, ["categories"] * 2, codes, sizes), Numbers(numbers)]
    ridge = Ridge(blocks, rows)
    for _ in range(150):
        ridge.sweep(0.25)  # of the first penalties: 20 for categories, 1 for numbers

    numbers = numbers * np.sqrt(20)  # which evens out the penalties
    matrix = np.hstack(
        [*(np.eye(size)[c] for size, c in zip(sizes, codes, strict=True)), numbers.T]
    )
    oracle = LogisticRegression(C=1 / 5, tol=1e-10, max_iter=2000).fit(
        matrix, y, rows.scaled_weights
    )
    found = probabilities(ridge.fit.score(blocks, 800)).T
    np.testing.assert_allclose(found, oracle.predict_proba(matrix)[:, -rows.outputs :], atol=1e-5)


def test_a_rare_class_that_one_level_gives_away_does_not_make_it_overshoot():
    y = (np.arange(20_000) < 10).astype(int)
    blocks = [Levels.of("leaves", y, 2)] * 50
    ridge = Ridge(blocks, Rows(np.empty((len(y), 0)), y, np.arange(2)))
    for _ in range(12):
        ridge.sweep(0.01)
    raw = ridge.fit.score(blocks, len(y))[0]
    assert 2 < raw[0] < 15
    assert -25 < raw[-1] < -7


def test_balancing_silences_noise_and_keeps_the_signal():
    random = np.random.default_rng(0)
    signal, noise = random.integers(40, size=(2, 4000))
    y = (random.normal(size=40)[signal] > random.logistic(size=4000)).astype(int)
    blocks = [Levels.of("categories", codes, 40) for codes in (signal, noise)]
    ridge = Ridge(blocks, Rows(np.empty((4000, 0)), y, np.arange(2)))
    for _ in range(6):
        ridge.balance_penalties()
    assert ridge.fit.weights[0].std() > 0.7
    assert ridge.fit.weights[1].std() < 0.15
