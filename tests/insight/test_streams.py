"""An Arrow stream gives its rows only once."""

import pytest

from gbdtlr_export.insight import diff, evaluate, explain, explain_rows
from gbdtlr_export.synthetic import click_log
from tests.insight.small_models import click_model

TABLE, CLICKS = click_log(300, seed=1)


@pytest.mark.parametrize(
    ("rows", "report"),
    [
        (300, lambda model, X: evaluate(model, X, CLICKS, by="device")),
        (300, lambda model, X: diff(model, model, X)),
        (300, lambda model, X: diff(model, model, X, CLICKS)),
        (300, lambda model, X: list(explain_rows(model, X))[-1]),
        (1, explain),
    ],
)
def test_a_stream_gives_the_report_of_its_table(rows, report):
    model, table = click_model()[1], TABLE[:rows]
    assert report(model, table.to_reader(100)).to_dict() == report(model, table).to_dict()
