import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from gbdtlr_export.importers import adopt
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.insight.explain.conjunctions import leaf_conjunction, tree_of
from gbdtlr_export.model import Column, reference
from gbdtlr_export.model.landmarks import landmarks
from tests.insight.condition_reader import holds, known_categories, shown_columns
from tests.insight.small_models import boosted, click_frame, ladder
from tests.support.random_models import edge_rows, random_model

HOUR, SITE = Column("hour"), Column("site", "string", tuple("abcdefghijklmnopqrst"))


def assert_conjunctions_select(model, columns, leaf_ids):
    known = known_categories(model)
    for leaf in range(model.forest.leaf_count):
        text = leaf_conjunction(model, leaf).exact
        reached = leaf_ids[:, tree_of(model.forest, leaf)] == model.forest.leaf_ids[leaf]
        assert (holds(text, columns, known) == reached).all(), text


def codes_of(frame):
    return frame.apply(lambda c: c.cat.codes.astype(float) if c.dtype == "category" else c)


SOURCES = {
    "lightgbm": (lambda X, y: boosted(X, y, n_estimators=6, num_leaves=20), None),
    "lightgbm, zero as missing": (
        lambda X, y: boosted(X, y, n_estimators=6, num_leaves=20, zero_as_missing=True),
        None,
    ),
    "xgboost": (
        xgboost.XGBClassifier(n_estimators=4, max_depth=4, enable_categorical=True, n_jobs=1).fit,
        lambda frame: frame.drop(columns="country"),
    ),
    "xgboost, 3 as missing": (
        xgboost.XGBClassifier(n_estimators=4, max_depth=5, missing=3, n_jobs=1).fit,
        codes_of,
    ),
    "histogram boosting": (
        HistGradientBoostingClassifier(max_iter=4, max_leaf_nodes=20).fit,
        lambda frame: frame.drop(columns="ad_id"),
    ),
    "random forest": (RandomForestClassifier(3, max_leaf_nodes=40, random_state=0).fit, codes_of),
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_conjunction_is_true_of_just_the_rows_that_the_library_sends_to_its_leaf(name):
    fit, prepare = SOURCES[name]
    frame, y = click_frame(3000)
    frame = prepare(frame) if prepare else frame
    source = adopt(fit(frame, y), example=frame)
    model = source.to_model()
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.choice(values, 400) for values in landmarks(model)])
    rows[rng.random(rows.shape) < 0.1] = np.nan
    for at, column in enumerate(model.schema.columns):
        rows[rng.random(400) < 0.1, at] = 0 if column.kind == "numeric" else -1
    rows[np.abs(rows) > 1e30] = 0  # beyond what some of the libraries take

    columns = Encoder(model.schema).decode(rows)
    assert_conjunctions_select(model, columns, source.leaves(columns))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_numbers_used_as_categories_are_listed(library):
    frame, y = click_frame(3000)
    X = codes_of(frame)[["hour", "site", "topic"]].to_numpy().copy()
    if library == "lightgbm":
        fitted = lightgbm.LGBMClassifier(n_estimators=2, num_leaves=8, verbose=-1)
        fitted.fit(X, y, categorical_feature=[0, 1, 2])
    else:
        options = {"feature_types": ["c"] * 3, "enable_categorical": True, "missing": 2}
        fitted = xgboost.XGBClassifier(n_estimators=2, max_depth=3, **options).fit(X, y)
    X[::5, 1], X[1::5, 1], X[2::5, 2] = np.nan, 5000, -1
    source = adopt(fitted)
    model = source.to_model()
    assert any("x1 in {" in leaf_conjunction(model, leaf).exact for leaf in range(8))
    assert_conjunctions_select(
        model, dict(zip(model.feature_names, X.T, strict=True)), source.leaves(X)
    )


@pytest.mark.parametrize("seed", range(8))
def test_conjunctions_of_random_trees_hold_on_every_edge(seed):
    model = random_model(seed, leaves=25, categories=4)
    rows = edge_rows(model, 300, seed)
    rows[:, 4] = np.nan  # two features read this column, each with its own idea of unseen
    leaves = reference.reached_leaves(model.forest, model.extend(rows))
    columns = shown_columns(model, rows)
    assert_conjunctions_select(model, columns, model.forest.leaf_ids[leaves])

    known = known_categories(model)
    for at, row in enumerate(model.extend(rows[:60])):
        alone = {name: values[at : at + 1] for name, values in columns.items()}
        for leaf in leaves[at]:
            text = leaf_conjunction(model, leaf).brief(row)
            is_cut_short = " more}" in text  # only a set of keys is long enough
            assert is_cut_short or holds(text, alone, known).all()


@pytest.mark.parametrize(
    ("tests", "leaf", "text"),
    [
        ([(1, [0, 1], False, False), (0, 18, True, False)], 1, "site in {a, b} and hour > 18"),
        ([(0, 20, False, False), (0, 18, False, False)], 0, "hour <= 18"),
        ([(0, 20, False, False), (0, 18, False, False)], 1, "18 < hour <= 20"),
        ([(0, 18, False, False)], 1, "(hour > 18 or hour is missing)"),
        ([(0, np.nextafter(18, 0), False, False)], 0, "hour < 18"),
        ([(0, np.inf, False, False)], 0, "hour is not missing"),
        ([(0, np.inf, False, False)], 1, "hour is missing"),
        ([(0, np.inf, True, False)], 0, "always"),
        ([(0, 18, False, False), (0, 20, False, False)], 1, "never"),
        ([(1, [0, 1, 2], False, False), (1, [2, 3], False, False)], 0, "site = c"),
        ([(1, [2], False, False)], 1, "site != c"),
        ([(1, [2], True, False)], 0, "site in {c, <missing>}"),
        ([(1, [2], False, True)], 1, "site not in {c, <unseen>}"),
        ([(1, [], False, True)], 0, "site is unseen"),
        ([(1, list(range(2, 20)), True, True)], 0, "site not in {a, b}"),
    ],
)
def test_a_path_is_simplified(tests, leaf, text):
    assert leaf_conjunction(ladder((HOUR, SITE), *tests), leaf).exact == text


@pytest.mark.parametrize(
    ("threshold", "value", "text"),
    [
        (18.500000000000004, 3, "hour <= 18.5"),
        (17.999999046325680, 3, "hour < 18"),
        (1.0000000180025095e-35, 0, "hour <= 0"),
        (123456789.25, 3, "hour <= 123456789"),
        (0.123456432, 0.1, "hour <= 0.123456"),
        (0.123456432, 0.1234563, "hour <= 0.1234564"),
    ],
)
def test_a_brief_bound_is_rounded_but_stays_true_of_the_row(threshold, value, text):
    conjunction = leaf_conjunction(ladder((HOUR,), (0, threshold, False, False)), 0)
    assert conjunction.brief(np.array([value])) == text


def test_a_brief_set_starts_with_the_value_of_the_row():
    conjunction = leaf_conjunction(ladder((SITE,), (0, list(range(9)), False, False)), 0)
    assert conjunction.brief(np.array([7])) == "site in {h, a, b, ... 6 more}"


def test_names_and_values_cannot_pass_for_syntax():
    values = ("a, b", "<missing>", "", "}", "it's", "and", "\x1b[2J", "北京", "007")
    column = Column("a and b", "string", (*values, *map(str, range(20))))
    model = ladder((column, Column("5")), (0, list(range(9)), False, False), (1, 2, False, False))
    assert leaf_conjunction(model, 0).exact == (
        r"""'a and b' in {'a, b', '<missing>', '', '}', "it's", 'and', '\x1b[2J', 北京, 007} """
        "and '5' <= 2"
    )
    columns = {"a and b": pd.Series([*values, "a", None]), "5": np.zeros(11)}
    assert holds(leaf_conjunction(model, 0).exact, columns).tolist() == [True] * 9 + [False] * 2
