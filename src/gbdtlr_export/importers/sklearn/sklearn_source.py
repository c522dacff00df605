"""What scikit-learn's ensembles have in common: names, category codes, links and labels."""

from typing import Any

import numpy as np
import sklearn

from gbdtlr_export.importers.category_codes import CodedColumns, Codes
from gbdtlr_export.importers.example import Example, aligned
from gbdtlr_export.importers.refusals import UPGRADE, refusal, refuse_unknown
from gbdtlr_export.importers.source import Source, provenance, summed_leaves, wrapper_predict
from gbdtlr_export.inputs.cells import as_list
from gbdtlr_export.inputs.values import is_missing
from gbdtlr_export.model import Feature, Link, Model, Regression
from gbdtlr_export.model.arrays import Array

_LINKS: dict[str, tuple[Link, float]] = {
    "IdentityLink": ("identity", 1.0),
    "LogLink": ("exp", 1.0),
    "LogitLink": ("sigmoid", 1.0),
    "HalfLogitLink": ("sigmoid", 2.0),
    "MultinomialLogit": ("softmax", 1.0),
}


class SklearnSource(Source):
    def __init__(self, estimator: Any, example: Example | None) -> None:
        if not sklearn.__version__.startswith("1."):
            release = f"scikit-learn {sklearn.__version__}, a release that is not known,"
            raise refusal(f"a model of {release}", UPGRADE)
        self._estimator, codes = estimator, _ordinal_codes(estimator)
        names = getattr(estimator, "feature_names_in_", None)
        recorded = None if names is None else list(map(str, names))
        self._columns = CodedColumns.of(aligned(example, recorded, estimator.n_features_in_), codes)
        self.schema = self._columns.schema
        signs = getattr(estimator, "monotonic_cst", None)
        if isinstance(signs, dict):
            signs = [signs.get(name) for name in recorded or ()]
        self._monotone_signs = () if signs is None else signs

    def _own_model(self, regression: Regression, link: Link, scale: float) -> Model:
        estimator = self._estimator
        parameters = {"estimator": type(estimator).__name__} | estimator.get_params(deep=False)
        metadata = provenance("scikit-learn", sklearn.__version__, parameters)
        return self._model(regression, link, scale, estimator, metadata)

    def _boosted_model(self, values: list[Array], bias: Array) -> Model:
        loss = self._estimator._loss
        if type(loss.link).__name__ not in _LINKS:
            raise refusal(f"the loss {type(loss).__name__}")
        tree_outputs = np.arange(len(values)) % len(bias)
        regression = summed_leaves(values, tree_outputs, len(bias), bias)
        return self._own_model(regression, *_LINKS[type(loss.link).__name__])

    def _feature(self, at: int, column: int) -> Feature:
        """How the trees read their input `at`, which is made from this column of the schema."""
        if column not in self._columns.codes:
            return Feature.number(at)
        return Feature.of_intervals(at, self._ranks(column).repeat(2))

    def _ranks(self, column: int) -> Array:
        """The codes of a column's categories, and one more that None may have."""
        return np.arange(len(self._columns.codes[column].categories) + 1)

    def library_predict(self, X: Any) -> Array:
        classes = len(getattr(self._estimator, "classes_", ()))
        return wrapper_predict(self._estimator, X, 1 if classes == 2 else classes)

    def _library_input(self, rows: Array) -> Array:
        if not self._columns.codes:
            return rows
        has_none = any(not np.isnan(coded.missing) for coded in self._columns.codes.values())
        values = rows.astype(np.float64 if self.schema.is_numeric and not has_none else object)
        for at, coded in self._columns.codes.items():
            if values.dtype != object:  # The encoder refuses infinity; to us it is unseen.
                values[np.isinf(rows[:, at]), at] = np.nan
            else:
                # The last two are for None, where it has a code, and for NaN.
                choices = np.array([*coded.categories, None, np.nan], dtype=object)
                codes = self._columns.shown(rows, at)
                values[:, at] = choices[np.nan_to_num(codes, nan=-1).astype(np.int64)]
        return values


def _ordinal_codes(estimator: Any) -> dict[int, Codes]:
    """The codes that the estimator's own OrdinalEncoder gives to categories, by column."""
    if getattr(estimator, "_preprocessor", None) is None:
        return {}
    steps = estimator._preprocessor.named_transformers_
    known = ("encoder", "categorical", "numerical", "remainder")
    refuse_unknown("a scikit-learn model that prepares its input with", steps, known)
    encoder = steps["encoder" if "encoder" in steps else "categorical"]
    columns, codes = np.flatnonzero(estimator.is_categorical_).tolist(), {}
    for at, listed in zip(columns, encoder.categories_, strict=True):
        values = [value for value in as_list(listed) if not is_missing(value)]
        if len(listed) - len(values) > 1:
            raise refusal(
                f"a model that tells None from NaN in categorical column {at}",
                "Train it with only one kind of missing value.",
            )
        # To the encoder, None is an ordinary category, which sorts last.
        codes[at] = Codes(values, missing=len(values) if listed[-1] is None else np.nan)
    return codes
