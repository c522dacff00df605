from dataclasses import replace

import pytest

from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import diff, evaluate, explain, summarize
from gbdtlr_export.insight.text import aligned
from gbdtlr_export.model import Column
from tests.insight.small_models import ladder

UNRULY = "\x1b]0;title\x07\r\n\x9b\u202e[red]"


def test_chinese_lines_up():
    assert aligned(("名称", "n"), [("ab", 10), ("广告位", 2)]).splitlines() == [
        "名称     n",
        "ab      10",
        "广告位   2",
    ]


def test_no_report_lets_a_control_character_through():
    model = ladder((Column(UNRULY, "string", (UNRULY,)),), (0, [0], False, False))
    model = replace(model, classes=("no", UNRULY), metadata={UNRULY: {UNRULY: UNRULY}})
    rows = {UNRULY: [UNRULY, "other"]}
    for report in (
        evaluate(model, rows, [UNRULY, "no"], by=UNRULY),
        explain(model, [UNRULY]),
        summarize(model),
        diff(model, ladder((Column("x"),), (0, 1, False, False))),
    ):
        assert all(line.isprintable() for line in str(report).split("\n"))
        assert r"\x1b]0;title\x07\r\n\x9b\u202e[red]" in str(report)
        assert repr(report) == str(report)


@pytest.mark.parametrize(
    ("report", "arguments"),
    [(evaluate, ([], [])), (explain, ([],)), (summarize, ()), (diff, ("b",))],
)
def test_a_path_in_place_of_a_model_is_named(report, arguments):
    with pytest.raises(InputError, match="str"):
        report("ctr.gbdtlr", *arguments)
