"""Derived columns in the reports: named in the user's terms, and credited to the user's columns."""

from dataclasses import replace

import numpy as np
import pytest

import gbdtlr_export as gx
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
)
from tests.support.random_models import edge_rows, random_booster

COLUMNS = Column("user", "integer", (7, 8)), Column("price"), Column("hour")
PARTS = Part(Feature.of_vocabulary(0, 2)), Part(Feature.of_intervals(1, [-np.inf, 5]), [0, 1, 0])
TABLE = KeyedTable(PARTS, [[0, 0], [1, 1]], [[0.9], [0.1], [0.3]], ["rate"])


def keyed_model(table=TABLE):
    """One split on the rate, whose leaves add -1 and 1, and a weight of 4 or 6 for the keys."""
    builder = ForestBuilder()
    rate = builder.add_feature(Feature.number(4))
    builder.add_tree(Tree([1, -1, -1], [2, -1, -1], rate, 0.5, False, [0, 1, 2], gains=3.0))
    regression = Regression(np.c_[[0, -1, 1, 4, 6, 0.5, 0]], [Feature.of_vocabulary(3, 2)])
    return Model(Schema(COLUMNS), builder.build(), regression, "identity", tables=[table])


@pytest.mark.parametrize(
    ("row", "leaf", "key", "each"),
    [
        ([7, 5, 0], "> 0.5", "user = 7 and (price <= 5 or price is missing)", 2.5),
        ([8, 6, 0], "<= 0.5", "user = 8 and price > 5", 2.5),
        ([8, 1, 0], "<= 0.5", "'key(user, price)' is unseen", -0.25),
    ],
)
def test_an_explanation_names_the_key_and_divides_it_equally(row, leaf, key, each):
    found = gx.explain(keyed_model(), row)
    assert found.terms[1].text == f"'rate(user, price)' {leaf}"
    assert found.terms[2].text == key
    assert found.columns == {"user": each, "price": each, "hour": 0}


def test_the_summary_lists_the_tables_and_credits_their_columns():
    summary = gx.summarize(keyed_model())
    assert ["user,", "price", "2", "rate"] in [line.split() for line in str(summary).splitlines()]
    found = summary.to_dict()
    assert found["tables"] == [{"columns": ["user", "price"], "keys": 2, "numbers": ["rate"]}]
    shares = {c["column"]: (c["effect"], c["gain"], c["splits"]) for c in found["importance"]}
    assert shares == {"user": (0.5, 0.5, 1), "price": (0.5, 0.5, 1), "hour": (0, 0, 0)}


def test_a_diff_sees_other_numbers_and_other_keys_and_neither_breaks_a_caller():
    live = keyed_model()
    rerated = gx.diff(live, keyed_model(replace(TABLE, numbers=[[0.1], [0.9], [0.3]])))
    assert (rerated.trees_changed, rerated.weights_changed, rerated.ok) == (True, False, True)
    rekeyed = gx.diff(live, keyed_model(replace(TABLE, keys=[[0, 1], [1, 1]])))
    assert (rekeyed.trees_changed, rekeyed.weights_changed, rekeyed.ok) == (True, True, True)
    by_user = KeyedTable(PARTS[:1], [[0]], np.empty((2, 0)))
    wider = replace(live, tables=[TABLE, by_user])
    assert "the table keyed by 'user' has 1 key and is new" in str(gx.diff(live, wider))
    assert "the table keyed by 'user' was removed" in str(gx.diff(wider, live))
    assert gx.diff(live, wider).ok


def test_a_booster_is_reported_as_its_matrix_of_weights_is():
    model = random_booster(1, outputs=4)
    dense = replace(model, regression=model.regression.dense())
    row = [None if value != value else value for value in edge_rows(model, 1)[0]]
    row[1], row[3] = "é", 3
    assert str(gx.explain(model, row, top=None)) == str(gx.explain(dense, row, top=None))
    ours, theirs = (str(gx.summarize(each)).partition("Columns")[2] for each in (model, dense))
    assert ours == theirs
    assert not gx.diff(model, dense).weights_changed
