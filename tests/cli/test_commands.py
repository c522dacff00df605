"""Each command against the Python interface that it stands for."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import gbdtlr_export as gx
from gbdtlr_export.onnx_export import read_description, run_onnx
from tests.support.exactness import ONNX, assert_exact
from tests.support.random_models import random_model


def day(folder, number):
    frame = pd.read_csv(folder / f"day{number}.csv", dtype={"site": str})
    return frame.drop(columns="click"), frame["click"]


def reported(outcome, status=0):
    assert outcome.status == status, outcome.err
    return json.loads(outcome.out)


def test_train_makes_what_the_estimator_makes(gbdtlr, trained):
    estimator = gx.GBDTLRClassifier(random_state=0).fit(*day(trained, 0))
    model, (unseen, _) = gx.load(trained / "ctr.gbdtlr"), day(trained, 1)
    expected = estimator.predict_proba(unseen)[:, 1]
    assert model.id == gx.convert(estimator).id
    assert model.metadata["tags"] == {"a": "b=c"}
    assert_exact(gbdtlr("score", trained / "ctr.gbdtlr", trained / "day1.csv").scores, expected)
    assert_exact(run_onnx(trained / "ctr.onnx", unseen)["prediction"][:, 0], expected, ONNX)

    printed = [line.split() for line in (trained / "printed.txt").read_text("utf-8").splitlines()]
    assert ["topic", "string", "6", "0.0%"] in printed
    assert ["normalized", "entropy", f"{estimator.metrics_['normalized_entropy']:.4f}"] in printed


def test_train_passes_on_its_flags(gbdtlr, trained, write):
    (X, y), (later, later_y) = day(trained, 0), day(trained, 1)
    weights = 1 + np.arange(len(y)) % 3
    first = X.assign(y=y.map({1: "点击", 0: "略过"}), w=weights).rename(columns={"bid": "出价"})
    second = later.assign(y=later_y.map({1: "点击", 0: "略过"}), w=weights)
    files = [write(first[:900].to_csv(), "a.csv"), write(first[900:].to_parquet(), "b.parquet")]
    validation = write(second.rename(columns={"bid": "出价"}).to_csv(sep=";"), "c.csv")
    out = validation.with_name("model")
    flags = "--label y --positive 点击 --weight w --categorical hour --drop age --seed 7 "
    flags += "--no-passthrough --negative-sample-rate 0.8 --upstream-negative-rate 0.5 --json"
    outcome = gbdtlr("train", *files, "--validation", validation, "--out", out, *flags.split())
    assert reported(outcome)["classes"] == ["略过", "点击"]
    assert "\n出价         numeric" in outcome.err

    X, later = (each.drop(columns="age").rename(columns={"bid": "出价"}) for each in (X, later))
    estimator = gx.GBDTLRClassifier(
        categorical=["hour"],
        passthrough=False,
        negative_sample_rate=0.8,
        upstream_negative_rate=0.5,
        random_state=7,
    ).fit(X, y, weights, validation=(later, later_y, weights))
    assert_exact(gbdtlr("score", out, validation).scores, estimator.predict_proba(later)[:, 1])


def test_train_holds_out_groups_together(gbdtlr, trained, write):
    X, y = (part[:400] for part in day(trained, 0))
    users = [f"u{row // 8}" for row in range(400)]
    data = write(X.assign(user=users, y=y).to_csv(index=False))
    flags = ["--label", "y", "--group", "user", "--drop", "user", "--json"]
    found = reported(gbdtlr("train", data, *flags, "--out", data.with_name("model")))
    grouped, plain = (
        gx.GBDTLRClassifier(random_state=0).fit(X, y, groups=groups).to_model().id
        for groups in (users, None)
    )
    assert found["model_id"] == grouped != plain


def test_train_takes_time_crosses_and_monotone_as_python_does(gbdtlr, trained, write):
    X, y = (part[:400] for part in day(trained, 0))
    when = pd.date_range("2024-01-31", periods=400, freq="h")[::-1]
    data = write(X.assign(when=when, y=y).to_csv(index=False))
    common = ["train", data, "--label", "y", "--time", "when", "--out", data.with_name("model")]
    found = reported(
        gbdtlr(*common, "--cross", "device,topic", "--monotone", "bid=+1,1=-1", "--json")
    )
    options = {"crosses": [("device", "topic")], "monotone": {"bid": 1, "position": -1}}
    expected = gx.GBDTLRClassifier(random_state=0, **options).fit(X, y, time=when)
    assert found["model_id"] == expected.to_model().id
    assert_exact(gbdtlr("score", common[-1], data).scores, expected.predict_proba(X)[:, 1])
    gbdtlr(*common, "--cross", "device,when").refused("--cross", "not a feature")
    gbdtlr(*common, "--cross", "device,bid").refused("numeric column 'bid'")
    gbdtlr(*common, "--monotone", "bid=+1,bid=-1").refused("both directions")
    gbdtlr(*common, "--monotone", "bid").refused("COL=+1")


def test_a_file_without_a_header_is_laid_out_as_in_training(gbdtlr, trained, write):
    X, y = (part[:400] for part in day(trained, 0))
    X.insert(0, "row", range(400))
    whole = write(pd.concat([y, X], axis=1).to_csv(header=False, index=False), "whole.csv")
    out = whole.with_name("model")
    assert gbdtlr("train", whole, "--label", 0, "--drop", 1, "--out", out).status == 0
    expected = gx.Scorer(gx.load(out)).predict(X.drop(columns="row").to_numpy())
    assert_exact(gbdtlr("score", out, whole).scores, expected)
    for frame in (X, X.drop(columns="row")):
        path = write(frame.to_csv(header=False, index=False))
        assert_exact(gbdtlr("score", out, path).scores, expected)
    narrow = write(X.iloc[:, 2:].to_csv(header=False, index=False))
    gbdtlr("score", out, narrow).refused("has 9 feature", "needs 10")


def test_convert(gbdtlr, clicks, write):
    data = write(clicks.csv)
    source, out, exported = map(data.with_name, ("lightgbm.txt", "model", "model.onnx"))
    clicks.booster.booster_.save_model(source)
    example = ["--example", data, "--categorical", "ad_id", "--drop", "click"]
    assert gbdtlr("convert", source, "--out", out, "--onnx", exported, *example).status == 0
    assert_exact(gbdtlr("score", out, data).scores, clicks.expected)
    assert_exact(run_onnx(exported, clicks.frame)["prediction"][:, 0], clicks.expected, ONNX)


def test_export_and_inspect(gbdtlr, clicks, tmp_path):
    path, model = tmp_path / "exported", gx.load(clicks.path)
    flags = ["--graph", "leaves", "--dtype", "float32", "--inputs", "columns"]
    assert gbdtlr("export", clicks.path, "--onnx", path, *flags).status == 0
    assert [each.name for each in onnx.load(path).graph.input] == list(model.feature_names)
    assert (read_description(path)["graph"], read_description(path)["dtype"]) == (
        "leaves",
        "float32",
    )
    for inspected in (path, clicks.path):
        assert reported(gbdtlr("inspect", inspected, "--json"))["id"] == model.id
        assert all(word in gbdtlr("inspect", inspected).out for word in (model.id, "past_clicks"))


def test_verify_tells_whether_two_files_are_the_same_model(gbdtlr, trained, clicks, tmp_path):
    model, exported = trained / "ctr.gbdtlr", trained / "ctr.onnx"
    outcome = gbdtlr("verify", model, "--onnx", exported, "--data", trained / "day1.csv", "--json")
    assert (reported(outcome)["ok"], reported(outcome)["data_rows"]) == (True, 1500)
    other = gbdtlr("verify", clicks.path, "--onnx", exported)
    assert (other.status, "NOT the same" in other.out) == (1, True)

    forged = gx.to_onnx(replace(gx.load(model), link_scale=1.001))
    forged.metadata_props[0].value = onnx.load(exported).metadata_props[0].value
    onnx.save(forged, tmp_path / "forged.onnx")
    assert gbdtlr("verify", model, "--onnx", tmp_path / "forged.onnx").status == 1


def test_evaluate(gbdtlr, clicks, write):
    y, weights = clicks.frame["click"], 1 + np.arange(300) % 3
    frame = clicks.frame.assign(
        click=y.map({1: "yes", 0: "no"}), w=weights, 地区=["北", "南"] * 150
    )
    data = write(frame.to_csv(index=False) + ",,,,,,,,,,,,\n")
    flags = ["--label", "click", "--weight", "w", "--by", "地区"]
    found = reported(gbdtlr("evaluate", clicks.path, data, *flags, "--json"))
    assert found["log_loss"] == pytest.approx(log_loss(y, clicks.expected, sample_weight=weights))
    assert found["auc"] == pytest.approx(roc_auc_score(y, clicks.expected, sample_weight=weights))
    assert [(group["value"], group["rows"]) for group in found["groups"]] == [
        ("北", 150),
        ("南", 150),
    ]
    plot = data.with_name("plot.png")
    assert "地区 = 北" in gbdtlr("evaluate", clicks.path, data, *flags, "--plot", plot).out
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_refit_then_diff(gbdtlr, trained, tmp_path):
    parent, child, data = trained / "ctr.gbdtlr", tmp_path / "child", trained / "day1.csv"
    outcome = gbdtlr("refit", parent, data, "--label", "click", "--step", 0.1, "--out", child)
    assert "log loss before" in outcome.err
    assert "unseen" in outcome.err
    assert gx.load(child).id == gx.refit(gx.load(parent), *day(trained, 1), step=0.1).id

    gate = ["--data", data, "--label", "click", "--max-entropy-increase", 0, "--json"]
    found = reported(gbdtlr("diff", parent, child, *gate))
    assert (found["is_child"], found["trees_changed"]) == (True, False)
    assert reported(gbdtlr("diff", child, parent, *gate), status=1)["ok"] is False


def test_a_sampled_log_s_rate_is_passed_on(gbdtlr, trained, tmp_path):
    parent, child, (X, y) = trained / "ctr.gbdtlr", tmp_path / "child", day(trained, 1)
    data, rate = [trained / "day1.csv", "--label", "click"], ["--upstream-negative-rate", 0.25]
    assert gbdtlr("refit", parent, *data, *rate, "--out", child).status == 0
    assert gx.load(child).id == gx.refit(gx.load(parent), X, y, upstream_negative_rate=0.25).id

    scores = gbdtlr("score", child, data[0]).scores
    found = reported(gbdtlr("evaluate", child, *data, *rate, "--json"))
    assert found["log_loss"] == pytest.approx(log_loss(y, scores, sample_weight=4 - 3 * y))
    assert reported(gbdtlr("diff", child, child, "--data", *data, *rate, "--json"))["ok"]
    for command in (["evaluate", child, *data], ["diff", parent, child, "--data", *data]):
        gbdtlr(*command).refused("--upstream-negative-rate")


def test_diff_reports_a_new_column_even_if_the_data_lacks_it(gbdtlr, clicks, fit, write):
    narrow = fit(clicks.frame[["hour", "bid"]], clicks.frame["click"])
    outcome = gbdtlr("diff", narrow.path, clicks.path, "--data", write(narrow.csv))
    assert (outcome.status, "BREAKING" in outcome.out) == (1, True)


def test_diff_measures_a_candidate_with_a_new_column_if_the_data_has_it(gbdtlr, clicks, fit, write):
    narrow = fit(clicks.frame[["hour", "bid"]], clicks.frame["click"])
    gate = ["diff", narrow.path, clicks.path, "--label", "click", "--data", write(clicks.csv)]
    shift = json.loads(gbdtlr(*gate, "--json").out)["shift"]
    assert shift["mean"] == pytest.approx(abs(clicks.expected - narrow.expected).mean())

    lacking = write(clicks.frame[["hour", "bid", "click"]].to_csv(index=False), "lacking.csv")
    outcome = gbdtlr(*gate, lacking, "--plot", lacking.with_suffix(".png"))
    assert (outcome.status, outcome.out[:7], "no plot" in outcome.err) == (1, "FAILED:", True)


def test_a_feature_can_be_the_weight_but_not_the_label(gbdtlr, clicks, write):
    command, frame = ["evaluate", clicks.path, write(clicks.csv), "--label"], clicks.frame
    found = reported(gbdtlr(*command, "click", "--weight", "bid", "--json"))
    expected = log_loss(frame["click"], clicks.expected, sample_weight=frame["bid"])
    assert found["log_loss"] == pytest.approx(expected)
    gbdtlr(*command, "bid").refused("needs 'bid' as a feature")


def test_explain(gbdtlr, clicks, write):
    data = write(clicks.csv)
    found = reported(gbdtlr("explain", clicks.path, data, data, "--rows", "2,300-301", "--json"))
    assert [each["row"] for each in found] == [2, 300, 301]
    assert_exact([each["prediction"] for each in found], clicks.expected[[1, 299, 0]])
    gbdtlr("explain", clicks.path, data, "--class", "7").refused("no class '7'. It has 0, 1")
    outcome = gbdtlr("explain", clicks.path, data)
    assert (outcome.out.count("raw score"), "--rows" in outcome.err) == (10, True)


def test_inspect_builds_no_dict_for_text(gbdtlr, tmp_path, monkeypatch):
    gx.save(model := random_model(0), tmp_path / "ctr.gbdtlr")
    monkeypatch.setattr(type(gx.summarize(model)), "to_dict", None)
    assert model.id in gbdtlr("inspect", tmp_path / "ctr.gbdtlr").out
