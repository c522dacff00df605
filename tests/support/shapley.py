"""SHAP values from their definition, by trying every coalition of a tree's players."""

from itertools import combinations
from math import comb

import numpy as np


def brute_force(model, rows, training=None):
    """(rows, outputs, columns + 1) for encoded rows. Terms are centred on the `training` rows."""
    extended, width = model.extend(np.asarray(rows, float)), len(model.schema.columns)
    found = np.zeros((len(rows), model.outputs, width + 1))
    found[..., -1] = model.regression.bias

    def credit(player, amounts):
        found[..., sorted(player)] += amounts[..., None] / len(player)

    forest = model.forest
    for tree, root in enumerate(forest.roots):
        splits = range(*forest.split_offsets[tree : tree + 2])
        players = {_player(model, forest.feature_of(split).column) for split in splits}
        worth = {
            frozenset(present): _expected_weight(model, extended, root, present)
            for size in range(len(players) + 1)
            for present in combinations(players, size)
        }
        found[..., -1] += worth[frozenset()]
        for others, without in worth.items():
            for player in players - others:
                chance = 1 / (len(players) * comb(len(players) - 1, len(others)))
                credit(player, chance * (worth[others | {player}] - without))

    terms = _terms(model, extended)
    means = 0 * terms[0] if training is None else _terms(model, model.extend(training)).mean(axis=0)
    found[..., -1] += means.sum(axis=0)
    for at, column in enumerate(model.regression.term_columns):
        credit(_player(model, column), terms[:, at] - means[at])
    return found


def _player(model, column):
    if column < len(model.schema.columns):
        return frozenset([column])
    return frozenset(model.tables[model.derivation(column)[0]].columns)


def _terms(model, extended):
    places, factors = model.regression.design(np.empty((len(extended), 0), int), extended)
    return factors[:, 1:, None] * model.regression.weights[places[:, 1:]]


def _expected_weight(model, rows, node, present):
    forest = model.forest
    if node < 0:
        return model.regression.rows_at(np.full(len(rows), 1 + ~node))
    column = forest.feature_of(node).column
    if _player(model, column) in present:
        chance = forest.goes_left(node, rows[:, column])[:, None] * 1.0
    else:
        first, middle, end = (ends[node] for ends in forest.spans)
        counts = forest.leaf_counts if forest.leaf_counts[first:end].any() else np.ones(end)
        chance = counts[first:middle].sum() / counts[first:end].sum()
    left = _expected_weight(model, rows, forest.left[node], present)
    right = _expected_weight(model, rows, forest.right[node], present)
    return chance * left + (1 - chance) * right
