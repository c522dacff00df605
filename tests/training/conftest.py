import pytest

from gbdtlr_export import GBDTLRClassifier
from gbdtlr_export.synthetic import click_log
from gbdtlr_export.training import classifier
from gbdtlr_export.training.data import folds
from gbdtlr_export.training.trees import search
from gbdtlr_export.training.trees.defaults import default_trees


@pytest.fixture(scope="module")
def hurried():
    """The default fit with two folds, and a few rounds of trees that are not enlarged."""

    def few_rounds(rows):
        return default_trees(rows).set_params(n_estimators=20, learning_rate=0.25)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classifier, "default_trees", few_rounds)
        patch.setattr(folds, "_ENOUGH_HELD_ROWS", 1500)
        patch.setattr(search, "is_cut_short", lambda *_: False)
        yield


@pytest.fixture(scope="session")
def clicks():
    table, y = click_log(2500)
    return table.to_pandas(), y


@pytest.fixture(scope="session")
def fresh_clicks():
    table, y = click_log(20_000, seed=1)
    return table.to_pandas(), y


@pytest.fixture(scope="session")
def default_fit(clicks):
    return GBDTLRClassifier(random_state=0).fit(*clicks)
