"""The training rows, as far as a model remembers them: what a contribution is measured from.

Trees remember them in `Forest.leaf_counts`, and terms in the section `TERM_SUMS`. That holds the
column sums of the design matrix, without the leaves' columns: the number of rows, the rows in each
category term's slots, and each numeric term's summed standardized values and its missing ones.
"""

import numpy as np

from gbdtlr_export.model.arrays import Array, owners_of
from gbdtlr_export.model.checks import LARGEST_FACTOR
from gbdtlr_export.model.forest import Forest
from gbdtlr_export.model.model import Model

TERM_SUMS = "term_sums"
_ROUNDING = 1 + 1e-6


def leaf_covers(forest: Forest) -> Array:
    """Each leaf's share of its tree's `leaf_counts`; equal shares in a tree that has none."""
    starts, trees = forest.leaf_offsets[:-1], owners_of(forest.leaf_offsets)
    counts = np.where(np.add.reduceat(forest.leaf_counts, starts)[trees] > 0, forest.leaf_counts, 1)
    return np.asarray(counts / np.add.reduceat(counts, starts)[trees])


def tree_means(model: Model) -> Array:
    """Each tree's mean weight, with the columns of `Regression.stored_leaves`."""
    weighted = leaf_covers(model.forest)[:, None] * model.regression.stored_leaves
    return np.add.reduceat(weighted, model.forest.leaf_offsets[:-1])


def recorded_term_sums(model: Model) -> Array | None:
    """The section, if some rows could have given it.

    A release that does not know it leaves it stale in a refit, and a file may hold anything.
    """
    sums, rows = model.sections.get(TERM_SUMS), model.regression.term_rows
    if sums is None or sums.shape != (1 + rows[-1] - rows[0],):
        return None
    sums, numbers = sums.astype(np.float64), model.regression.numeric_terms
    if not 0 < sums[0] <= LARGEST_FACTOR:
        return None
    # A row adds 0 or 1 to a count, and to a number's sum no more than its term's reach.
    least, most = np.zeros(len(sums)), np.ones(len(sums))
    values = slice(len(sums) - 2 * len(numbers), None, 2)
    most[values] = [term.reach / term.scale for term in numbers]
    least[values], limit = -most[values], _ROUNDING * sums[0]
    return sums if ((least * limit <= sums) & (sums <= most * limit)).all() else None


def mean_factors(model: Model) -> Array:
    """For each of the terms' weights, the mean of what it is multiplied by.

    Without the section, AdaGrad's sums of squared gradients stand in for counts of rows, and
    numbers are taken to average their `center`. Without those too, every factor is 0.
    """
    regression, squares = model.regression, model.regression.gradient_squares
    rows = regression.term_rows - regression.term_rows[0]
    numbers = rows[len(regression.category_terms)]
    if (sums := recorded_term_sums(model)) is None:
        if squares is None:
            return np.zeros(rows[-1])
        squares = squares.clip(max=LARGEST_FACTOR)
        sums = np.append(squares[0].sum(), squares[regression.term_rows[0] :].sum(axis=1))
        sums[1 + numbers :: 2] = 0
        sums[2 + numbers :: 2] = sums[2 + numbers :: 2].clip(max=sums[0])
    # A category term that a refit added has counted fewer rows than the others.
    terms, totals = owners_of(rows)[:numbers], np.full(rows[-1], sums[0])
    totals[:numbers] = np.bincount(terms, sums[1 : 1 + numbers])[terms]
    return np.asarray(np.divide(sums[1:], totals, out=np.zeros(rows[-1]), where=totals > 0))


def term_means(model: Model) -> Array:
    """(terms, outputs): the mean of each category term, and then of each numeric one."""
    rows = model.regression.term_rows
    weighted = mean_factors(model)[:, None] * model.regression.weights[rows[0] :]
    return np.add.reduceat(weighted, rows[:-1] - rows[0])


def expected_raw(model: Model) -> Array:
    """(outputs,): the bias, and the mean of every tree and term."""
    trees = model.regression.widened(tree_means(model), model.forest.leaf_offsets[:-1])
    return np.asarray(model.regression.bias + trees.sum(axis=0) + term_means(model).sum(axis=0))
