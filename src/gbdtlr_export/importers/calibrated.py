"""scikit-learn's `CalibratedClassifierCV`, around any source."""

import sys
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from gbdtlr_export.importers import custom_links
from gbdtlr_export.importers.refusals import (
    FIT_A_SIGMOID,
    ROUNDED_TERMS,
    refusal,
    refuse_unknown,
    rounding_refusal,
)
from gbdtlr_export.importers.source import Source
from gbdtlr_export.importers.wrappers import last_step
from gbdtlr_export.importers.xgboost.xgboost_source import XGBoostSource
from gbdtlr_export.model import Calibration, Calibrator, Curve, Model, Schema, table_columns
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.calibration import Method, ResponseLink
from gbdtlr_export.model.credited_columns import merged_credit
from gbdtlr_export.model.merging import merged_forest, merged_regression, merged_schema, widened

_FIT_ONE = "Fit it with `ensemble=False`, which calibrates one classifier."


def adopt_calibrated(calibrated: Any, adopt_inner: Callable[[Any], Source]) -> Source:
    pairs = calibrated.calibrated_classifiers_
    return CalibratedSource(calibrated, [adopt_inner(pair.estimator) for pair in pairs])


class CalibratedSource(Source):
    """`members` are the classifiers whose calibrated probabilities are averaged: often just one.

    A *pair* is scikit-learn's record of one of them and its curves.
    """

    def __init__(self, calibrated: Any, members: list[Source]) -> None:
        self._calibrated, self._pairs = calibrated, calibrated.calibrated_classifiers_
        self._members, first = members, members[0]
        self.schema, self.tables, self.forest = first.schema, first.tables, first.forest
        self.extra_trees = first.extra_trees
        self.sums_in_float32 = any(member.sums_in_float32 for member in members)
        self.has_numeric_terms = any(member.has_numeric_terms for member in members)
        self.scores_missing = all(member.scores_missing for member in members)
        if len(members) > 1:
            if any(member.extra_trees for member in members):
                raise self._no_average("with terms of their own")
            if len({_interface(member.schema) for member in members}) > 1:
                raise self._no_average("that read their columns in different ways")
            self.schema = merged_schema([member.schema for member in members])
            self.tables, forests = (), []
            for member in members:
                start = int(table_columns(len(self.schema.columns), self.tables)[-1])
                forest, tables = widened(
                    member.forest, member.tables, member.schema, self.schema, start
                )
                self.tables += tuple(tables)
                forests.append(forest)
            self.forest = merged_forest(forests)

    def to_model(self) -> Model:
        models, method = [member.to_model() for member in self._members], self._pairs[0].method
        refuse_unknown("the calibration", [method], ("sigmoid", "isotonic", "temperature"))
        for pair, model in zip(self._pairs, models, strict=True):
            if model.calibration:
                raise refusal("a classifier that was calibrated twice", "Calibrate it once.")
            if not np.array_equal(pair.estimator.classes_, self._calibrated.classes_):
                raise refusal(
                    "a classifier that was calibrated on other classes than it was trained on",
                    "Give every class to both, in every fold.",
                )
        model = replace(
            models[0] if len(models) == 1 else self._summed(models),
            classes=tuple(self._calibrated.classes_.tolist()),
        )
        parameters = model.metadata.setdefault("parameters", {})
        parameters["calibration"] = method
        parameters.pop(custom_links.PARAMETER, None)  # The calibration takes its place.
        if method == "temperature" and not (_prefers_probabilities() and model.outputs == 1):
            return self._at_temperature(model)
        if method != "isotonic":
            method = "sigmoid of the logit" if _prefers_probabilities() else "sigmoid"
        links = {_response_link(*each) for each in zip(self._pairs, models, strict=True)}
        in_float32 = {_is_in_float32(each, method) for each in self._members}
        if len(links) > 1 or len(in_float32) > 1:
            raise self._no_average("of different kinds")
        calibrators = tuple(map(_calibrator, self._pairs, models))
        calibration = Calibration(method, links.pop(), calibrators, in_float32.pop())
        return replace(model, link="calibrated", link_scale=1.0, calibration=calibration)

    def library_leaves(self, X: Any) -> Array:
        return self._side_by_side([member.library_leaves(X) for member in self._members])

    def library_predict(self, X: Any) -> Array:
        return _probabilities(self._calibrated, X)

    def _library_input(self, rows: Array) -> list[Array]:
        """Each member's own encoding, since a category may be unseen to only some of them."""
        if all(member.schema == self.schema for member in self._members):
            return [rows] * len(self._members)
        values = list(self._encoder.decode(rows).values())
        return [
            member._encoder.encode(dict(zip(member.schema.names, values, strict=True)))
            for member in self._members
        ]

    def _ask(self, method: Callable[[Any], Array], rows: Array) -> Array:
        """Each member restates the rows for its library, and runs any steps of a pipeline."""
        given = list(zip(self._members, self._library_input(rows), strict=True))
        if method == self.library_leaves:
            return self._side_by_side([each._ask(each.library_leaves, own) for each, own in given])
        found = []
        for (member, own), pair in zip(given, map(copy, self._pairs), strict=True):
            pair.estimator = last_step(pair.estimator)
            found.append(member._ask(partial(_probabilities, pair), own))
        return np.asarray(np.mean(found, axis=0))

    def _side_by_side(self, leaves: list[Array]) -> Array:
        trees = (member.forest.tree_count - member.extra_trees for member in self._members)
        return np.hstack([np.reshape(own, (-1, n)) for own, n in zip(leaves, trees, strict=True)])

    def _summed(self, models: list[Model]) -> Model:
        if any(model.regression.term_columns for model in models):
            raise self._no_average("with terms of their own")
        metadata = dict(models[0].metadata)
        if any(model.metadata.get("monotone") != metadata.get("monotone") for model in models):
            metadata.pop("monotone", None)
        regression = merged_regression([model.regression for model in models])
        return replace(
            models[0],
            schema=self.schema,
            tables=self.tables,
            forest=self.forest,
            regression=regression,
            metadata=metadata,
            sections=merged_credit(models),
        )

    def _at_temperature(self, model: Model) -> Model:
        """A softmax of the scaled raw scores, which for two classes are `-raw` and `raw`."""
        pair = self._pairs[0]
        if not _reads_raw(pair):
            raise refusal("temperature scaling of this classifier's probabilities", FIT_A_SIGMOID)
        if len(self._pairs) > 1:
            raise self._no_average("at temperatures of their own")
        beta = float(pair.calibrators[0].beta_)
        if model.outputs == 1:
            return replace(model, link="sigmoid", link_scale=2 * beta)
        return replace(model, link="softmax", link_scale=beta)

    def _no_average(self, which: str) -> Exception:
        return refusal(f"the average of {len(self._pairs)} classifiers {which}", _FIT_ONE)


def _interface(schema: Schema) -> tuple[Any, ...]:
    return schema.absent_is_missing, *((column.name, column.kind) for column in schema.columns)


def _is_in_float32(member: Source, method: Method) -> bool:
    """Whether to follow its rounding. An isotonic curve needs that to the bit."""
    last = member.last
    if method != "isotonic":  # A sigmoid is too smooth to show it, but a logit near 1 is not.
        return method != "sigmoid" and isinstance(last, XGBoostSource)
    if isinstance(last, XGBoostSource) and last.rounds_plainly:
        return True
    if member.sums_in_float32:
        dart = "XGBoost's dart or `multi:softmax`"
        raise rounding_refusal(dart if last.sums_in_float32 else ROUNDED_TERMS)
    return False


def _prefers_probabilities() -> bool:
    """From 1.10, scikit-learn calibrates `predict_proba`, and fits a sigmoid to its logit."""
    return tuple(map(int, sys.modules["sklearn"].__version__.split(".")[:2])) >= (1, 10)


def _reads_raw(pair: Any) -> bool:
    return hasattr(pair.estimator, "decision_function") and not _prefers_probabilities()


def _response_link(pair: Any, model: Model) -> ResponseLink:
    return "identity" if _reads_raw(pair) else cast(ResponseLink, model.link)


def _calibrator(pair: Any, model: Model) -> Calibrator:
    divisor, trees = 1.0 if _reads_raw(pair) else 1 / model.link_scale, model.forest.tree_count
    if not _reads_raw(pair) and model.link_scale == 1 / trees:  # 1 / (1 / 49) is not 49
        divisor = float(trees)
    return Calibrator(trees, model.regression.bias, divisor, tuple(map(_curve, pair.calibrators)))


def _curve(fitted: Any) -> Curve:
    if hasattr(fitted, "beta_"):  # Of two classes, a temperature only scales the logit.
        return Curve(np.array([[-float(fitted.beta_), 0.0]]))
    if hasattr(fitted, "a_"):
        return Curve(np.array([[fitted.a_, fitted.b_]]))
    return Curve(np.column_stack((fitted.X_thresholds_, fitted.y_thresholds_.clip(0, 1))))


def _probabilities(classifier: Any, X: Any) -> Array:
    if isinstance(X, dict):  # scikit-learn would count its columns as rows.
        X = [dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)]
    found = np.array(classifier.predict_proba(X), np.float64)
    return found[:, 1] if found.shape[1] == 2 else found
