"""A sparse matrix is trained on as it is, and as well as its array."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import gbdtlr_export as gx
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.patterns import Patterns
from gbdtlr_export.training.data.sparse_values import SparseValues
from tests.support.exactness import assert_exact
from tests.support.training import assert_served_exactly, normalized_entropy, quick, small_trees
from tests.training.test_parts import TREES


def one_hot(rows, seed=0, sizes=(5, 12, 20)):
    """An amount with gaps, an id of 0 to 3, and some one-hot fields."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(9)
    amount = random.normal(size=rows) * (random.random(rows) < 0.5)
    ids = random.integers(4, size=rows)
    raw, parts = np.abs(amount) - 1 + (ids == 2), []
    for size in sizes:
        codes = random.integers(size, size=rows)
        parts.append(sparse.csr_matrix((np.ones(rows), (np.arange(rows), codes)), (rows, size)))
        raw += effects.normal(size=size)[codes]
    amount[random.random(rows) < 0.03] = np.nan
    X = sparse.hstack([sparse.csr_matrix(np.column_stack([amount, ids])), *parts], format="csr")
    return X, (raw + random.logistic(size=rows) > 0).astype(int)


@pytest.mark.parametrize("name", TREES)
def test_every_library_trains_on_a_sparse_matrix(name):
    X, y = one_hot(600)
    fit = quick(trees=TREES[name], categorical=[1], passthrough=True).fit(X, y)
    assert_exact(fit.predict_proba(X), fit.predict_proba(X.toarray()))
    assert (fit.transform(X) != fit.transform(X.toarray())).nnz == 0
    assert_served_exactly(fit, X[:100])


@pytest.mark.parametrize("name", ["lightgbm", "xgboost"])
def test_the_trees_are_the_librarys_own(name):
    X, y = one_hot(6000)
    own = clone(TREES[name]).fit(X, y)
    leaves = own.apply(X) if name == "xgboost" else own.predict(X, pred_leaf=True)
    fit = quick(trees=TREES[name]).fit(X, y)
    assert (fit.apply(X) == leaves).all()
    counts = gx.convert(fit).forest.leaf_counts[: fit.transform(X).shape[1]]
    assert sorted(counts) == sorted(np.ravel(fit.transform(X).sum(axis=0)))


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_the_default_is_as_good_as_on_the_array(is_shuffled):
    (X, y), (fresh, truth) = one_hot(1200), one_hot(10_000, seed=1)
    order = np.random.default_rng(0).permutation(X.shape[1]) if is_shuffled else slice(None)
    X, fresh = X[:, order], fresh[:, order]
    ours, twin = (gx.GBDTLRClassifier(random_state=0).fit(rows, y) for rows in (X, X.toarray()))
    found, wanted = (normalized_entropy(truth, f.predict_proba(fresh)[:, 1]) for f in (ours, twin))
    assert found < 1.005 * wanted
    assert_served_exactly(ours, fresh[:200])


def test_memory_follows_the_values_stored():
    X, y = one_hot(6000, sizes=(5, 20, 10_000))
    fit = gx.GBDTLRClassifier(small_trees(), random_state=0)
    clone(fit).fit(*one_hot(7000))  # loads the kernels
    tracemalloc.start()
    fit.fit(X, y, validation=one_hot(1000, seed=1, sizes=(5, 20, 10_000))).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.prod(X.shape)  # an eighth of one array


def test_repeats_are_judged_as_in_the_array():
    X, y = one_hot(500, sizes=(2,))
    X, y, classes = sparse.vstack([X, X[:200]], format="csr"), np.append(y, y[:200]), np.arange(2)
    ours, twin = (Patterns(Rows(v, y, classes)) for v in (SparseValues(X), X.toarray()))
    assert ours.count == twin.count == len(set(zip(ours.of_row, twin.of_row, strict=True)))
    found, wanted = (each.is_unlikely_to_recur[each.of_row] for each in (ours, twin))
    assert (found == wanted).all()
    assert 0 < found.mean() < 1


@pytest.mark.parametrize("form", [sparse.csc_array, sparse.coo_matrix, sparse.lil_array])
def test_the_form_and_stored_zeros_change_nothing(form):
    X, y = one_hot(400)
    padded = X.copy()
    padded.data[::7] = 0
    plain, stored = padded.copy(), padded.nnz
    plain.eliminate_zeros()
    fit = quick(passthrough=True)
    assert len({gx.convert(fit.fit(rows, y)).id for rows in (plain, padded, form(padded))}) == 1
    assert padded.nnz == stored


@pytest.mark.parametrize("dense_part", ["train", "validation"])
def test_validation_rows_may_be_in_the_other_form(dense_part):
    (X, y), (held, truth) = one_hot(600), one_hot(300, seed=1)
    X, held = (X.toarray(), held) if dense_part == "train" else (X, held.toarray())
    fit = quick(linear=LogisticRegression(max_iter=500)).fit(X, y, validation=(held, truth))
    found = normalized_entropy(truth, fit.predict_proba(held)[:, 1])
    assert fit.metrics_["normalized_entropy"] == pytest.approx(found)


def test_several_classes_weights_and_frozen_trees():
    X, y = one_hot(900)
    y, weights = y + (X[:, 2].toarray().ravel() > 0), np.arange(900) % 3
    assert_served_exactly(gx.GBDTLRClassifier(random_state=0).fit(X, y, weights), X[:100])
    frozen = FrozenEstimator(small_trees().fit(*one_hot(900, seed=1)))
    assert_served_exactly(gx.GBDTLRClassifier(frozen).fit(X, y > 0), X[:100])


def test_a_constraint_holds_on_a_rarely_filled_column():
    X, y = one_hot(1500)
    for sign in (1, -1):
        signs = [sign * (at == 9) for at in range(X.shape[1])]
        fit = gx.GBDTLRClassifier(small_trees(monotone_constraints=signs)).fit(X, y)
        low, high = X.toarray(), X.toarray()
        low[:, 9], high[:, 9] = 0, 1
        assert (sign * (fit.decision_function(high) - fit.decision_function(low)) >= 0).all()


def test_a_matrix_of_zeros_gives_the_base_rate():
    X, y = sparse.csr_matrix((200, 50)), np.arange(200) % 4 == 0
    assert gx.GBDTLRClassifier().fit(X, y).predict_proba(X)[0, 1] == pytest.approx(0.25, abs=0.01)


def test_trees_that_need_an_array_refuse_a_huge_one():
    X, y = one_hot(60_000, sizes=(20_000,))
    with pytest.raises(gx.InputError, match="needs the sparse matrix as an array"):
        quick(trees=TREES["histogram"]).fit(X, y)
