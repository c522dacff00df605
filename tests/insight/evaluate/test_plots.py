import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib import font_manager
from sklearn.calibration import calibration_curve
from sklearn.metrics import auc, roc_curve

from gbdtlr_export.errors import GbdtlrError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.insight import evaluate, summarize
from gbdtlr_export.insight.evaluate import plots
from gbdtlr_export.insight.evaluate.curves import Ranking
from gbdtlr_export.model import Column
from tests.insight.small_models import click_frame, click_model, ladder
from tests.support.random_models import edge_rows, random_model


def evaluation_of(names, classes=(0, 1)):
    model = ladder(tuple(map(Column, names)), (0, 1, False, False), classes=classes)
    return evaluate(model, np.arange(2).repeat(len(names)).reshape(2, -1) * 2, list(classes))


def test_the_panels_show_the_curves_and_the_importance(tmp_path):
    source, model = click_model()
    frame, y = click_frame(400, seed=1)
    positive = source.predict_proba(frame)[:, 1]
    roc, calibration, importance = evaluate(model, frame, y).plot(tmp_path / "plot.png").axes

    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    expected = np.column_stack(roc_curve(y, positive, drop_intermediate=False)[:2])
    drawn = np.unique(roc.lines[0].get_xydata().round(12), axis=0)
    np.testing.assert_allclose(drawn, expected, atol=1e-12)
    observed, predicted = calibration_curve(y, positive, n_bins=10, strategy="quantile")
    np.testing.assert_allclose(calibration.lines[0].get_data(), (predicted, observed))
    columns = summarize(model).importance
    assert [label.get_text() for label in importance.get_yticklabels()] == [
        c.column for c in columns
    ]
    assert [bar.get_width() for bar in importance.containers[0]] == [
        100 * c.effect for c in columns
    ]


def test_a_weight_counts_as_repeated_rows_and_a_long_curve_is_thinned():
    rng = np.random.default_rng(0)
    scores, weights = rng.random(20_000), rng.integers(4, size=20_000)
    y = rng.random(20_000) < scores
    weighted = Ranking(y, scores, weights.astype(float))
    repeated = Ranking(y.repeat(weights), scores.repeat(weights), None)
    np.testing.assert_allclose(weighted.calibration_curve()[:2], repeated.calibration_curve()[:2])
    assert len(weighted.roc_curve()[0]) <= 2000
    assert auc(*weighted.roc_curve()) == pytest.approx(repeated.auc(), abs=1e-4)


def test_of_many_classes_the_most_common_are_drawn():
    model = random_model(0, outputs=12)
    y = np.arange(2, 12).repeat(10)
    figure = evaluate(model, Encoder(model.schema).decode(edge_rows(model, 100)), y).plot()
    labels = [text.get_text().split()[-1] for text in figure.axes[0].get_legend().texts]
    assert labels == list(map(str, range(2, 12)))
    assert "10 most common of 12" in figure.get_suptitle()


def test_rows_of_one_class_still_plot():
    model = ladder((Column("x"),), (0, 1, False, False))
    assert evaluate(model, {"x": [0, 2]}, [0, 0]).plot()._repr_png_().startswith(b"\x89PNG")


def test_names_stay_text(tmp_path):
    names = ["$cost$ in $", r"$\bad{$", "_hidden", "<b>&", "a\x1b[2J\nb"]
    evaluation = evaluation_of(names, classes=("no", "_$yes$"))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        evaluation.plot(tmp_path / "at once.svg")
        evaluation.plot().savefig(tmp_path / "later.svg")
    for path in tmp_path.iterdir():
        texts = {node.text for node in ElementTree.parse(path).findall(".//{*}text")}
        assert {*names[:4], r"a\x1b[2J\nb", "AUC 0.000, class _$yes$"} <= texts


def test_chinese_names_have_glyphs_even_from_a_font_installed_after_matplotlib(
    tmp_path, monkeypatch
):
    if not any("CJK" in path or "wqy" in path for path in font_manager.findSystemFonts()):
        pytest.skip("needs a Chinese font, such as Debian's fonts-wqy-microhei")
    bundled = [f for f in font_manager.fontManager.ttflist if "mpl-data" in f.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", bundled)
    evaluation = evaluation_of(["广告位置", "用户年龄"], classes=("未点击", "点击"))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        evaluation.plot(tmp_path / "plot.png").savefig(tmp_path / "plot.pdf")


def test_what_cannot_be_drawn_says_why_and_leaves_no_file(tmp_path, monkeypatch):
    evaluation = evaluation_of(["x"])
    with pytest.raises(GbdtlrError, match=r"End its name in \.png"):
        evaluation.plot(tmp_path / "plot.csv")
    monkeypatch.setattr(plots, "find_spec", lambda name: None)
    with pytest.raises(GbdtlrError, match="pip install matplotlib"):
        evaluation.plot(tmp_path / "plot.png")
    assert not list(tmp_path.iterdir())
