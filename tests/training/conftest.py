import pytest

from gbdtlr_export import GBDTLRClassifier
from gbdtlr_export.synthetic import click_log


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
