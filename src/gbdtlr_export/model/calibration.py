"""Calibration: fitted curves that turn scores into probabilities, in place of a link."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from gbdtlr_export.lazy import lazy
from gbdtlr_export.model.arrays import Array, freeze, offsets_of
from gbdtlr_export.model.checks import LARGEST_FACTOR, require, require_within_limit
from gbdtlr_export.model.forest import Forest
from gbdtlr_export.model.regression import Regression

Method = Literal["sigmoid", "sigmoid of the logit", "isotonic"]
ResponseLink = Literal["identity", "sigmoid", "softmax"]

_LARGEST_FLOAT32_WEIGHT = 1e30  # so that no sum of them overflows


@dataclass(frozen=True, eq=False)
class Curve:
    """One class's calibration: an isotonic curve's (x, y) knots, or a sigmoid's one (a, b)."""

    points: Array

    def __post_init__(self) -> None:
        freeze(self, "points", "<f8")
        require(self.points.shape[1:] == (2,) and len(self.points), "a curve has no points")
        require((np.abs(self.points) <= LARGEST_FACTOR).all(), "a curve is NaN or too large")


@dataclass(frozen=True, eq=False)
class Calibrator:
    """The curves for one of the calibrated classifiers, which has a run of the forest's `trees`.

    Its sums start from its own `bias`, and are divided by `divisor`, as a random forest's are.
    """

    trees: int
    bias: Array
    divisor: float
    curves: tuple[Curve, ...]

    def __post_init__(self) -> None:
        freeze(self, "bias", "<f8")
        object.__setattr__(self, "curves", tuple(self.curves))
        require(self.bias.shape == (len(self.curves),), "it does not have a curve per output")
        require((np.abs(self.bias) <= LARGEST_FACTOR).all(), "a weight is NaN or too large")
        require(1 / LARGEST_FACTOR <= self.divisor <= LARGEST_FACTOR, "a divisor is out of range")
        require(self.trees >= 0, "a calibrator's trees are out of range")


class Knots(NamedTuple):
    """Every curve's points, end to end. Each `slope` leads to the next knot; the last is 0."""

    offsets: Array
    x: Array
    y: Array
    slope: Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """A prediction is the mean, over the calibrators, of `curve(link(sum / divisor))`.

    With several outputs, each calibrator's values are first scaled to add up to 1.

    Attributes
    ----------
    link
        What makes the *response*, which is the number that the curves were fitted on.
    in_float32
        Whether each step up to the response is rounded to float32, as the library's is. An
        isotonic curve can be so steep that the last bit of a response shows in the prediction.
    """

    method: Method
    link: ResponseLink
    calibrators: tuple[Calibrator, ...]
    in_float32: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "calibrators", tuple(self.calibrators))
        require(self.method in get_args(Method), f"{self.method!r} is not a calibration")
        require(self.link in get_args(ResponseLink), f"{self.link!r} is not a response's link")
        widths = {len(each.curves) for each in self.calibrators}
        require(len(widths) == 1 and 0 not in widths, "it does not have a curve per output")
        require_within_limit("outputs", len(self.curves))
        require(self.link != "softmax" or widths != {1}, "softmax has only one output")
        if self.method != "isotonic":
            require(all(len(c.points) == 1 for c in self.curves), "a sigmoid is not one pair")
            return
        for x, y in (curve.points.T for curve in self.curves):
            rises = (np.diff(x) > 0).all() and (np.diff(y, prepend=0, append=1) >= 0).all()
            require(rises, "an isotonic curve does not rise within 0 and 1")
        require((self.knots.slope <= LARGEST_FACTOR).all(), "an isotonic curve is too steep")

    @lazy
    def curves(self) -> tuple[Curve, ...]:
        """By calibrator, and then by output."""
        return tuple(curve for each in self.calibrators for curve in each.curves)

    @lazy
    def knots(self) -> Knots:
        offsets = offsets_of([len(curve.points) for curve in self.curves])
        x, y = np.vstack([curve.points for curve in self.curves]).T
        with np.errstate(all="ignore"):
            slope = np.diff(y, append=0) / np.diff(x, append=0)
        slope[offsets[1:] - 1] = 0
        return Knots(offsets, x, y, slope)

    @property
    def logit_margin(self) -> float:
        """How far from 0 and 1 a response is kept for its logit; 0 if no logit is taken."""
        margin = float(np.finfo(np.float32 if self.in_float32 else np.float64).eps)
        return margin if self.method == "sigmoid of the logit" else 0.0

    @property
    def tree_offsets(self) -> Array:
        return offsets_of([each.trees for each in self.calibrators])

    @property
    def biases(self) -> Array:
        """(calibrators, outputs)"""
        return np.vstack([each.bias for each in self.calibrators])

    @property
    def divisors(self) -> Array:
        return np.array([each.divisor for each in self.calibrators], "<f8")

    @property
    def reads_raw(self) -> bool:
        """Whether the one calibrator's sums are the raw scores. If not, they are added apart."""
        return len(self.calibrators) == 1 and not self.in_float32

    def check_against(self, forest: Forest, regression: Regression) -> None:
        require(
            self.tree_offsets[-1] == forest.tree_count, "its calibrators do not cover its trees"
        )
        require(self.biases.shape[1] == regression.outputs, "it does not have a curve per output")
        total = np.cumsum(self.biases, axis=0)[-1]
        require((total == regression.bias).all(), "its bias is not the sum of its calibrators'")
        require(self.reads_raw or not regression.term_columns, "its terms have no calibrator")
        if self.in_float32:
            require((self.divisors == 1).all(), "a sum in float32 has a divisor")
            for weights in (self.biases, regression.stored_leaves):
                narrow = weights.clip(-_LARGEST_FLOAT32_WEIGHT, _LARGEST_FLOAT32_WEIGHT)
                require((narrow.astype(np.float32) == weights).all(), "a weight is not a float32")
