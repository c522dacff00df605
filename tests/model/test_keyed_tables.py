from dataclasses import replace

import numpy as np
import pytest

import gbdtlr_export as gx
from gbdtlr_export.errors import ModelError
from gbdtlr_export.model import Column, Feature, KeyedTable, Part, extend, reference
from gbdtlr_export.model.landmarks import self_test_rows
from gbdtlr_export.model.pruning import noticed_categories
from tests.support.onnx_models import stumps
from tests.support.random_models import edge_rows, random_model

NAN = np.nan
SITE = Part(Feature.of_vocabulary(0, 3))
IS_CHEAP = Part(Feature.of_intervals(1, [-np.inf, 2.5]), [1, 0, 1])


def table(keys=((2, 1), (0, 0), (4, 1)), numbers=((10,), (20,), (NAN,), (99,))):
    return KeyedTable((SITE, IS_CHEAP), keys, numbers, ("rate",))


def test_a_row_gets_its_keys_position_and_numbers_or_the_default():
    rows = np.array([[2, 2.5], [2, NAN], [2, 2.6], [0, 7], [NAN, 0], [-1, 0]])
    derived = [[0, 10], [0, 10], [-1, 99], [1, 20], [2, NAN], [-1, 99]]
    np.testing.assert_array_equal(extend(rows, [table()]), np.hstack((rows, derived)))


@pytest.mark.parametrize("seed", range(3))
def test_keys_of_any_width_are_found_as_a_dict_finds_them_whole_or_in_steps(seed):
    model = random_model(seed)
    rows = edge_rows(model)
    for each in model.tables:
        known = {tuple(key): at for at, key in enumerate(each.keys.tolist())}
        digits = zip(*(p.digits(rows[:, p.feature.column]) for p in each.parts), strict=True)
        expected = [known.get(key, -1) for key in digits]
        assert each.positions(rows).tolist() == expected
        assert max(expected) >= 0 or not each.size
        wider = np.column_stack((rows, np.zeros(len(rows))))
        for step in each.steps(rows.shape[1], 10_000):
            wider[:, -1] = step.positions(wider)
        assert wider[:, -1].tolist() == expected


@pytest.mark.parametrize(
    ("make", "fault"),
    [
        (lambda: table(keys=[[0, 0], [1, 0], [0, 0]]), "key twice"),
        (lambda: table(keys=[[0, 0], [1, 0], [5, 0]]), "not there"),
        (lambda: table(keys=[[0, 0], [1, 0], [1, 2]]), "not there"),
        (lambda: table(keys=[[0], [1], [2]]), "digit per part"),
        (lambda: table(numbers=[[1], [2], [3]]), "default row"),
        (lambda: Part(Feature.number(0)), "no categories"),
        (lambda: Part(SITE.feature, [0, 1]), "group per slot"),
        (lambda: Part(SITE.feature, [0, 1, 2, 3, -1]), "out of range"),
        (lambda: replace(random_model(0), tables=()), "not there"),
        (lambda: replace(m := random_model(0), tables=m.tables[::-1]), "derived"),
        (lambda: replace(random_model(0, tables=False), tables=(table(),)), "does not suit"),
        (lambda: replace(random_model(0), sections={"A b": [1]}), "section's name"),
        (lambda: replace(random_model(0), sections={"words": ["a"]}), "holds"),
    ],
)
def test_what_is_malformed_is_refused(make, fault):
    with pytest.raises(ModelError, match=fault):
        make()


def test_tables_are_in_the_id_and_sections_are_not_and_both_are_saved(tmp_path):
    model = random_model(1)
    first, *rest = model.tables
    assert replace(model, tables=(replace(first, numbers=first.numbers + 1), *rest)).id != model.id
    assert replace(model, tables=(replace(first, keys=first.keys[::-1]), *rest)).id != model.id
    gx.save(replace(model, sections={"counts.0": [[1, 2], [3, 4]]}), tmp_path / "m")
    loaded, rows = gx.load(tmp_path / "m"), edge_rows(model)
    assert loaded.id == model.id
    assert loaded.sections["counts.0"].tolist() == [[1, 2], [3, 4]]
    assert np.array_equal(reference.predict(loaded, rows), reference.predict(model, rows))


@pytest.mark.parametrize(
    ("keys", "noticed"),
    [([[2, 1], [4, 0]], [2]), ([[2, 1], [3, 0]], [0, 1, 2]), ([[4, 1], [4, 0]], [])],
)
def test_keys_notice_their_own_categories_or_all_if_one_holds_unseen(keys, noticed):
    columns = Column("site", "string", tuple("abc")), Column("price")
    model = stumps(columns, [Feature.number(3)], tables=[table(keys, [[1], [2], [3]])])
    assert noticed_categories(model)[0].tolist() == noticed


def test_the_self_test_holds_kept_keys():
    model = random_model(2, tables=True, categories=3000)
    rows = self_test_rows(model)
    assert all((each.positions(rows) >= 0).any() for each in model.tables if each.size)
