import subprocess
import sys

import lightgbm
import numpy as np
import pytest

from gbdtlr_export.importers import adopt
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.insight import ColumnShares
from tests.insight.small_models import click_frame, click_model


@pytest.mark.parametrize(("order", "dtype"), [("F", "f8"), ("C", "f8"), ("C", "f4")])
def test_shares_over_batches_are_those_of_the_whole_table(order, dtype):
    _, model = click_model()
    trained, later = click_frame(8000)[0], click_frame(1000, day=3)[0]
    rows = Encoder(model.schema).encode(later).astype(dtype, order=order)
    shares = ColumnShares(model)
    flags = np.concatenate([shares.update(rows[part]) for part in np.s_[:1, 1:1, 1:700, 700:]])

    new_ad = ~later["ad_id"].isin(trained["ad_id"].tolist())
    assert 0.2 < new_ad.mean() < 0.4
    assert (flags == new_ad).all()
    assert shares.to_dict() == {
        name: {"missing": later[name].isna().mean(), "unseen": new_ad.mean() * (name == "ad_id")}
        for name in later
    }
    listed = [line.split()[0] for line in str(shares).splitlines()[1:]]
    assert listed == ["ad_id", "age", "past_clicks", "country"]


def test_a_number_is_unseen_only_where_it_is_a_category():
    X = np.random.default_rng(0).choice([0.0, 1, 2, 5], (500, 2))
    fitted = lightgbm.LGBMClassifier(n_estimators=2, verbose=-1)
    fitted.fit(X, X[:, 0] + X[:, 1] > 3, categorical_feature=[0])
    shares = ColumnShares(adopt(fitted).to_model())
    codes = np.array([0, 2.5, 5, np.nan, 3, -1, 6, np.inf])
    assert shares.update(np.column_stack((codes, codes))).tolist() == [False] * 4 + [True] * 4
    assert shares.to_dict()["x0"] == {"missing": 1 / 8, "unseen": 1 / 2}
    assert shares.to_dict()["x1"] == {"missing": 1 / 8, "unseen": 0}


def test_complete_rows_print_nothing_and_one_gap_shows():
    shares = ColumnShares(click_model()[1])
    assert str(shares) == ""
    assert shares.to_dict()["hour"] == {"missing": None, "unseen": None}
    shares.update(np.zeros((5000, 10)))
    assert str(shares) == ""
    shares.update(np.full((1, 10), np.nan))
    assert "<0.1%" in str(shares)


def test_the_package_loads_no_heavy_library():
    code = "import sys, gbdtlr_export.insight; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sklearn", "matplotlib", "scipy", "pandas", "pyarrow", "numba"} & set(loaded)
