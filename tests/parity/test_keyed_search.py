from itertools import product

import numpy as np
import pytest

from gbdtlr_export.model import (
    Column,
    Feature,
    ForestBuilder,
    KeyedTable,
    Model,
    Part,
    Regression,
    Schema,
    Tree,
    reference,
    table_columns,
)
from gbdtlr_export.model.landmarks import landmarks
from gbdtlr_export.parity import keyed_trials
from gbdtlr_export.parity.probes import Probes


def ids(at, count):
    return Column(f"x{at}", "integer", range(count)), Part(Feature.of_vocabulary(at, count))


def table_of(parts, keys, default=0):
    """Its one number is `default` for all but these keys."""
    keys = np.reshape(keys, (-1, len(parts)))
    return KeyedTable(parts, keys, [[1 - default]] * len(keys) + [[default]], ["flag"])


def chains(columns, tables, *paths):
    """A tree for each path of tables, whose last leaf needs the number 1 from them all."""
    builder, starts = ForestBuilder(), table_columns(len(columns), tables).tolist()
    for path in paths:
        count = len(path)
        numbers = [builder.add_feature(Feature.number(starts[at] + 1)) for at in path]
        left, right = np.full((2, 2 * count + 1), -1)
        left[:count], right[:count] = count + np.arange(count), 1 + np.arange(count)
        right[count - 1] = 2 * count
        features = numbers + [0] * (count + 1)
        builder.add_tree(Tree(left, right, features, 0.5, True, range(len(left))))
    forest = builder.build()
    regression = Regression.of_leaves(np.ones((forest.leaf_count, 1)))
    return Model(Schema(columns), forest, regression, "identity", tables=tables)


def leaves_of(model, rows):
    return np.unique(reference.reached_leaves(model.forest, model.extend(rows))).tolist()


def reached_and_reachable(model):
    probes = Probes(model)
    reached = leaves_of(model, np.vstack(list(probes.batches(500))))
    return reached, np.flatnonzero(probes.reachable).tolist()


@pytest.mark.parametrize("seed", range(20))
def test_tables_that_share_columns_in_cycles_agree_with_brute_force(seed):
    random = np.random.default_rng(seed)
    columns, whole = zip(*(ids(at, 2) for at in range(6)), strict=True)
    parts = [*whole, *(Part(part.feature, random.permutation([0, 0, 1, 1])) for part in whole)]
    tables = []
    for _ in range(12):
        own = [parts[at] for at in random.choice(12, random.integers(1, 5), replace=False)]
        keys = np.array(list(product(*(range(part.size) for part in own))))
        tables.append(table_of(own, keys[random.random(len(keys)) < 0.5], random.integers(2)))
    model = chains(columns, tables, *(random.permutation(12) for _ in range(10)))
    expected = leaves_of(model, np.array(list(product(*landmarks(model)))))
    assert reached_and_reachable(model) == (expected, expected)
    assert len(expected) < model.forest.leaf_count


def test_values_that_only_other_tables_tell_apart_are_not_tried_in_every_combination():
    """As in CatBoost's counters of a category with tests on numbers: one key implies the other."""

    def at_most(column, border):
        return Part(Feature.of_intervals(column, (-np.inf, border)), np.array([0, 1, 0]))

    site, part = ids(0, 200)
    columns = [site, *(Column(f"x{at}") for at in (1, 2, 3))]
    parts = [part, *(at_most(at, 0.0) for at in (1, 2, 3))]
    keys = [[category, 1, 1, 1] for category in range(200)]
    others = [table_of([at_most(at, x)], [0]) for at in (1, 2, 3) for x in np.arange(1.0, 40)]
    tables = [table_of(parts, keys), table_of(parts, keys, default=1), *others]
    assert reached_and_reachable(chains(columns, tables, [0, 1])) == ([0, 1], [0, 1])


@pytest.fixture(scope="module")
def at_odds():
    """Two large tables whose keys disagree on the one column that they share."""
    count = 12_000
    columns, (flag, one, other) = zip(ids(0, 2), ids(1, count), ids(2, count), strict=True)
    tables = []
    for digit, part in enumerate((one, other)):
        keys = np.array(list(product(range(2), range(count))))
        numbers = np.append(keys[:, 0] == digit, 0)[:, None]
        tables.append(KeyedTable([flag, part], keys, numbers, ["flag"]))
    return chains(columns, tables, [0, 1])


def test_a_table_is_not_scanned_again_for_each_key_of_another(at_odds):
    assert reached_and_reachable(at_odds) == ([0, 1], [0, 1])


def test_a_leaf_for_which_the_search_gives_up_still_counts_as_reachable(at_odds, monkeypatch):
    monkeypatch.setattr(keyed_trials, "STEPS_FOR_A_SIDE", 1000)
    assert reached_and_reachable(at_odds) == ([0, 1], [0, 1, 2])


def test_a_path_may_need_a_key_from_each_of_many_tables():
    columns, parts = zip(*(ids(at, 50) for at in range(70)), strict=True)
    model = chains(columns, [table_of([part], [7]) for part in parts], range(70))
    assert reached_and_reachable(model) == (list(range(71)), list(range(71)))
