"""The pictures of `evaluate` and `diff`. Matplotlib is an extra, and loads on first use."""

import io
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gbdtlr_export.errors import GbdtlrError, InputError
from gbdtlr_export.files import StrPath, replacing
from gbdtlr_export.insight.evaluate.curves import Ranking
from gbdtlr_export.insight.evaluate.quality import Outcomes
from gbdtlr_export.insight.explain.importance import feature_importance
from gbdtlr_export.insight.text import counted, number, printable, shortened
from gbdtlr_export.measures.metrics import class_totals
from gbdtlr_export.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
_MAX_COLUMNS = 15
_MAX_CURVES = 10  # as many as there are colours
_LABEL_WIDTH = 28
_CJK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",  # the name under which Matplotlib lists the whole Noto collection
    "Noto Sans SC",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "SimHei",
)


class _Curve(NamedTuple):
    name: str
    ranking: Ranking
    style: dict[str, Any]
    is_of_probabilities: bool


def draw(
    title: str, model: Model, each_model: dict[str, Outcomes], path: StrPath | None
) -> "Figure":
    """The curves of one or two named models on the same rows and, of one, the importance."""
    if find_spec("matplotlib") is None:
        raise GbdtlrError("Plots need Matplotlib. Run: pip install matplotlib")
    if path is not None and Path(path).suffix[1:].lower() not in _FORMATS:
        raise InputError(f"Cannot draw to {path}. End its name in .{', .'.join(_FORMATS)}.")
    from matplotlib import rc_context, rcParams

    fonts = [*rcParams["font.family"], *_installed_cjk_fonts()]
    with rc_context({"font.family": fonts, "text.usetex": False, "text.parse_math": False}):
        figure = _figure(printable(title), model, each_model)
        if path is not None:
            with replacing(path) as draft:
                figure.savefig(draft, dpi=120)
    return figure


def _installed_cjk_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts, fontManager

    # Matplotlib lists the fonts once, on its first run, and never notices one installed since.
    for path in set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}:
        with suppress(OSError, RuntimeError):  # a font that it cannot use
            fontManager.addfont(path)
    names = set(fontManager.get_font_names())
    return [name for name in _CJK_FONTS if name in names]


def _figure(title: str, model: Model, each_model: dict[str, Outcomes]) -> "Figure":
    from matplotlib.figure import Figure

    class NotebookFigure(Figure):
        def _repr_png_(self) -> bytes:  # without pyplot, a notebook has no other way to show it
            self.savefig(picture := io.BytesIO(), format="png")
            return picture.getvalue()

    classes, outcomes = model.classes or (), next(iter(each_model.values()))
    is_alone, every = len(each_model) == 1, outcomes.each_class()
    totals = class_totals(outcomes.labels, outcomes.weights, len(classes))
    shown = sorted(sorted(every, key=lambda at: -totals[at])[: _MAX_CURVES // len(each_model)])
    curves = []
    for number_of_model, (name, own) in enumerate(each_model.items()):
        each_class = own.each_class()
        for place, at in enumerate(shown):
            parts = [name] * (not is_alone) + [f"class {_label(classes[at])}"] * (
                is_alone or len(every) > 1
            )
            style = {"color": f"C{place if len(every) > 1 else number_of_model}"}
            style["linestyle"] = "-" if number_of_model == len(each_model) - 1 else "--"
            curves.append(
                _Curve(", ".join(parts), each_class[at].ranking(), style, own.are_probabilities)
            )

    figure = NotebookFigure(figsize=(13.5 if is_alone else 9.4, 4.6), layout="constrained")
    title += f" on {counted(len(outcomes.labels), 'row')}"
    if len(shown) < len(every):
        title += f": the {len(shown)} most common of {len(classes)} classes"
    figure.suptitle(title)
    panels = figure.subplots(1, 3 if is_alone else 2)
    _draw_roc(panels[0], curves)
    _draw_calibration(panels[1], [each for each in curves if each.is_of_probabilities])
    if is_alone:
        _draw_importance(panels[2], model)
    return figure


def _draw_roc(axes: "Axes", curves: list[_Curve]) -> None:
    for name, ranking, style, _ in curves:
        # The name never comes first, since a legend drops labels that start with an underscore.
        axes.plot(
            *ranking.roc_curve(), label=f"AUC {number(ranking.auc(), '.3f')}, {name}", **style
        )
    axes.legend(loc="lower right", fontsize="small")
    _frame_curves(axes, "ROC", "False positive rate", "True positive rate", 1)


def _draw_calibration(axes: "Axes", curves: list[_Curve]) -> None:
    highest = 0.0
    for _, ranking, style, _ in curves:
        predicted, observed, interval = ranking.calibration_curve()
        axes.plot(predicted, observed, marker="o", markersize=3.5, linewidth=1.2, **style)
        axes.vlines(predicted, *interval, color=style["color"], linewidth=3, alpha=0.4)
        highest = max(highest, predicted.max(), interval.max())
    up = "Observed rate, with its 95% interval"
    _frame_curves(axes, "Calibration", "Mean prediction, by decile", up, highest)


def _frame_curves(axes: "Axes", title: str, across: str, up: str, end: float) -> None:
    axes.axline((0, 0), slope=1, color="0.6", linestyle=":", linewidth=1, zorder=1)
    limits = (-0.02 * end, 1.04 * end)
    axes.set(title=title, xlabel=across, ylabel=up, xlim=limits, ylim=limits)
    axes.grid(alpha=0.3)


def _draw_importance(axes: "Axes", model: Model) -> None:
    every = feature_importance(model)
    columns = every[:_MAX_COLUMNS]
    places = np.arange(len(columns))
    axes.barh(places - 0.2, [100 * each.effect for each in columns], 0.4, label="Effect on scores")
    gains = [100 * each.gain for each in columns]
    axes.barh(places + 0.2, gains, 0.4, label="Split gain", color="0.7")
    axes.set_yticks(places, [_label(each.column) for each in columns])
    axes.invert_yaxis()
    axes.legend(loc="lower right", fontsize="small")
    part = f": top {len(columns)} of {len(every):,}" if len(columns) < len(every) else ""
    axes.set(title=f"Feature importance{part}", xlabel="Share, %")


def _label(value: Any) -> str:
    return shortened(printable(value), _LABEL_WIDTH)
