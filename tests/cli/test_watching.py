"""`drift`, and the flags of `evaluate` and `diff` that divide the rows."""

import json

import pytest

import gbdtlr_export as gx
from gbdtlr_export.cli import main
from tests.insight.small_models import boosted, click_frame, click_model


@pytest.fixture
def gbdtlr(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    gx.save(click_model()[1], "m.gbdtlr")

    def run(line):
        status, printed = main(line.split()), capsys.readouterr()
        return status, json.loads(printed.out) if "--json" in line else printed.out or printed.err

    return run


def test_a_gate_by_slice_and_group_against_a_column_of_scores(gbdtlr, tmp_path):
    model, (frame, y) = click_model()[1], click_frame(2000, seed=1)
    live = (gx.Scorer(model).predict(frame) + y * (frame["device"] == "tv")) / 2
    frame = frame.assign(click=y, live=live, user=[f"u{at // 10}" for at in range(len(y))])
    frame.to_csv("day.csv", index=False)
    flags, options = "--label click --by device --group user", {"by": "device", "group": "user"}

    found = gbdtlr(f"evaluate m.gbdtlr day.csv {flags} --json")[1]
    assert found["groups"] == gx.evaluate(model, frame, y, **options).to_dict()["groups"]
    gate = f"--data day.csv {flags} --max-grouped-auc-decrease 0.2"
    status, text = gbdtlr(f"diff --baseline live m.gbdtlr {gate}")
    assert status == 1
    assert text == f"{gx.diff('live', model, frame, y, max_grouped_auc_decrease=0.2, **options)}\n"
    assert gbdtlr(f"diff m.gbdtlr --plot both.svg m.gbdtlr {gate}")[0] == 0
    assert (tmp_path / "both.svg").exists()
    for line, message in (
        (f"diff m.gbdtlr {gate}", "required: B"),
        (f"diff m.gbdtlr m.gbdtlr --baseline live {gate}", "takes the place of A"),
        ("diff m.gbdtlr --baseline live", "Give it with --data"),
        ("diff m.gbdtlr m.gbdtlr --plot none.png", "needs labelled rows"),
    ):
        status, text = gbdtlr(line)
        assert (status, message in text) == (2, True)


def test_drift_against_the_example_of_a_converted_model(gbdtlr):
    frame, y = click_frame(3000)
    frame = frame[["bid", "position", "age"]]
    boosted(frame, y, n_estimators=10).booster_.save_model("trees.txt")
    frame[:1500].to_csv("example.csv", index=False)
    frame[1500:].to_csv("fresh.csv", index=False)
    frame[1500:].assign(age=frame["age"] * 100).to_csv("broken.csv", index=False)

    assert gbdtlr("convert trees.txt --example example.csv --out t.gbdtlr")[0] == 0
    assert gbdtlr("drift t.gbdtlr fresh.csv")[0] == 0
    status, found = gbdtlr("drift t.gbdtlr broken.csv broken.csv --json")
    assert (status, found["rows"], found["drifted"][0]) == (1, 3000, "age")
    assert gbdtlr("drift t.gbdtlr broken.csv --max-psi 100")[0] == 0
    assert "ignored" in gbdtlr("drift t.gbdtlr broken.csv --ignore age")[1]
    status, text = gbdtlr(
        "drift m.gbdtlr fresh.csv --optional hour,device,country,site,topic,ad_id,past_clicks"
    )
    assert (status, "--example" in text) == (2, True)
