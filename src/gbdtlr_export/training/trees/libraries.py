"""What each tree library needs in order to be fitted on a matrix of numbers."""

import os
from collections.abc import Sequence
from dataclasses import replace
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from gbdtlr_export.errors import InputError, UnsupportedError
from gbdtlr_export.importers.catboost.hashed_columns import HashedColumns
from gbdtlr_export.importers.lightgbm.lightgbm_forest import LARGEST_ZERO
from gbdtlr_export.measures.metrics import log_loss
from gbdtlr_export.model import Schema, float32
from gbdtlr_export.training.data.folds import set_aside
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.sparse_values import SparseValues, Values, mapped
from gbdtlr_export.training.linear.leaf_order import Signs
from gbdtlr_export.training.linear.monotone import parse_signs

_CELLS_FOR_THREADS = 1_000_000
_MOST_CELLS_MADE_DENSE = 1_000_000_000
_LIGHTGBM_STOPS = (
    "early_stopping_round",
    "early_stopping_rounds",
    "early_stopping",
    "n_iter_no_change",
)


class Library:
    """scikit-learn's own decision trees; subclasses say where other libraries differ."""

    _MONOTONE_PARAMETERS: tuple[str, ...] = ("monotonic_cst",)
    _ALWAYS_TAKES_MISSING = False
    _READS_FLOAT32 = True
    has_counters = False  # its own target statistics, of categories and their combinations

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @property
    def stops_early(self) -> bool:
        """Whether the estimator asks for held-out rows on which to stop."""
        return False

    @property
    def most_rounds(self) -> int | None:
        """The rounds that a booster is asked for, if it is asked."""
        return self.estimator.n_estimators  # type: ignore[no-any-return]

    @property
    def takes_sparse(self) -> bool:
        """Whether the library reads a sparse matrix just as it reads the same rows in an array."""
        return True

    def takes_missing(self, values: Values) -> bool:
        if self._ALWAYS_TAKES_MISSING:
            return True
        if isinstance(values, SparseValues):
            return False
        from gbdtlr_export.importers.sklearn import takes_missing  # loads sklearn.ensemble

        return takes_missing(self.estimator)

    def input_of(self, values: Values) -> Any:
        """Shown rows, in a form and a range that the library takes."""
        if self._READS_FLOAT32:
            values = mapped(values, float32.clipped)
        if not isinstance(values, SparseValues):
            return values
        if self.takes_sparse:
            return values.matrix()
        if (cells := values.shape[0] * values.shape[1]) > _MOST_CELLS_MADE_DENSE:
            raise InputError(
                f"This {type(self.estimator).__name__} needs the sparse matrix as an array, of "
                f"{cells:,} cells; the limit is {_MOST_CELLS_MADE_DENSE:,}. Use LightGBM's trees."
            )
        return values.matrix().toarray()

    def with_params(self, **changes: Any) -> Self:
        return type(self)(clone(self.estimator).set_params(**changes))

    def with_monotone(self, signs: Signs, width: int) -> Self:
        """The estimator under these constraints, by position, since it is given no names."""
        if not signs:
            return self
        name, *aliases = self._MONOTONE_PARAMETERS
        given = self.estimator.get_params()
        changes: dict[str, Any] = {alias: None for alias in aliases if alias in given}
        changes[name] = tuple(signs.get(at, 0) for at in range(width))
        return self.with_params(**changes)

    def with_seed(self, seed: int) -> Self:
        """The estimator with this seed, if it has none and does not list `random_state`."""
        return self

    def monotone_signs(self, schema: Schema) -> Signs:
        """The monotone constraints among the estimator's parameters."""
        given = self.estimator.get_params()
        found = [given[name] for name in self._MONOTONE_PARAMETERS if given.get(name) is not None]
        return parse_signs(found[0] if found else None, schema)

    def native_columns(self, schema: Schema) -> list[int]:
        """The categorical columns that the library can split into sets by itself."""
        return []

    def fit(self, train: Rows, held: Rows | None, native: Sequence[int], schema: Schema) -> Any:
        """A fitted copy of the estimator. `held` is given only if it stops early."""
        return self._fit(self._with_sets(native, schema), train)

    def rounds_of(self, fitted: Any) -> int:
        """The best round of a copy that stopped early."""
        raise NotImplementedError

    def with_rounds(self, rounds: int) -> "Library":
        """The estimator, set to run so many rounds instead of stopping early."""
        raise NotImplementedError

    def like(self, fitted: Any) -> "Library":
        """The estimator, with what a fitted copy chose by the number of its rounds."""
        return self

    def _with_sets(self, native: Sequence[int], schema: Schema) -> Any:
        """A copy whose `categorical_features` are positions: `native`, and any numbers it lists."""
        if not hasattr(self.estimator, "categorical_features"):
            return clone(self.estimator)
        asked = self.estimator.categorical_features
        asked = [] if asked is None or isinstance(asked, str) else asked
        listed = _positions_of(asked, "categorical_features", schema)
        columns = {*native, *set(schema.positions("numeric")).intersection(listed)}
        return clone(self.estimator).set_params(categorical_features=sorted(columns) or None)

    def _fit(self, estimator: Any, rows: Rows, **options: Any) -> Any:
        """Classes go in as positions: XGBoost takes nothing else, nor does LightGBM's `eval_y`."""
        if isinstance(by_class := getattr(estimator, "class_weight", None), dict):
            estimator.set_params(class_weight=_by_position(by_class, "class_weight", rows))
        values = self.input_of(rows.values)
        return estimator.fit(values, rows.labels, sample_weight=rows.weights, **options)


class _Boosting(Library):
    """scikit-learn's boosters, which can set rows aside by themselves in order to stop early."""

    _ROUNDS = "n_estimators"
    _NO_STOPPING: tuple[str, bool | None] = ("n_iter_no_change", None)

    def _stops_itself(self, rows: Rows) -> bool:
        return self.estimator.n_iter_no_change is not None

    def _fit(self, estimator: Any, rows: Rows, **options: Any) -> Any:
        # The library's own random split would split a group, or part a pattern's counts by label.
        if self._stops_itself(rows) and (rows.groups is not None or rows.counts is not None):
            size, patience = estimator.validation_fraction, estimator.n_iter_no_change
            random = check_random_state(estimator.random_state)
            share = size if size < 1 else size / rows.observations
            train, held = set_aside(rows, share, random)
            estimator.set_params(**dict([self._NO_STOPPING]))
            trial = super()._fit(clone(estimator), train)
            held = replace(held, values=self.input_of(held.values))
            estimator.set_params(**{self._ROUNDS: _best_round(trial, held, patience)})
        return super()._fit(estimator, rows, **options)


class _HistogramBoosting(_Boosting):
    _ROUNDS, _NO_STOPPING = "max_iter", ("early_stopping", False)
    _ALWAYS_TAKES_MISSING = True
    _READS_FLOAT32 = False

    @property
    def takes_sparse(self) -> bool:
        return False

    def _stops_itself(self, rows: Rows) -> bool:
        asked = self.estimator.early_stopping
        stops = len(rows) > 10_000 if asked == "auto" else asked  # the library's own rule
        return bool(stops) and self.estimator.validation_fraction is not None

    def native_columns(self, schema: Schema) -> list[int]:
        most = self.estimator.max_bins - 2
        return [at for at in _categorical(schema) if len(schema.columns[at].vocabulary) <= most]


class _LightGBM(Library):
    _MONOTONE_PARAMETERS = ("monotone_constraints", "mc", "monotone_constraint", "monotonic_cst")
    _ALWAYS_TAKES_MISSING = True
    _READS_FLOAT32 = False

    @property
    def stops_early(self) -> bool:
        given = self.estimator.get_params()
        return any((given.get(name) or 0) > 0 for name in _LIGHTGBM_STOPS)

    def input_of(self, values: Values) -> Any:
        if isinstance(values, SparseValues):  # It reads tiny numbers as 0 only in an array.
            values = mapped(values, lambda given: np.where(abs(given) <= LARGEST_ZERO, 0, given))
        return super().input_of(values)

    def native_columns(self, schema: Schema) -> list[int]:
        return _categorical(schema)

    def fit(self, train: Rows, held: Rows | None, native: Sequence[int], schema: Schema) -> Any:
        estimator = clone(self.estimator)
        if not {"force_row_wise", "force_col_wise"} & estimator.get_params().keys():
            # Otherwise it picks by timing both, and a seed no longer decides the last bits.
            estimator.set_params(force_row_wise=True, deterministic=True)
        if estimator.n_jobs is None:  # which takes every core, whatever OMP_NUM_THREADS says
            if train.values.size < _CELLS_FOR_THREADS:
                estimator.set_params(n_jobs=1)
            elif "OMP_NUM_THREADS" in os.environ:
                estimator.set_params(n_jobs=0)
        options: dict[str, Any] = {"categorical_feature": list(native) or "auto"}
        if held is not None:
            options["eval_sample_weight"] = None if held.weights is None else [held.weights]
            if "eval_X" in signature(estimator.fit).parameters:  # from 4.7
                options |= {"eval_X": self.input_of(held.values), "eval_y": held.labels}
            else:
                options["eval_set"] = [(self.input_of(held.values), held.labels)]
        return self._fit(estimator, train, **options)

    def rounds_of(self, fitted: Any) -> int:
        return int(fitted.best_iteration_ or fitted.booster_.current_iteration())

    def with_rounds(self, rounds: int) -> Library:
        given = self.estimator.get_params()
        changes = {name: 0 for name in _LIGHTGBM_STOPS if name in given}
        # `num_iterations` overrules every other name for the count.
        return self.with_params(**changes, n_estimators=rounds, num_iterations=rounds)


class _XGBoost(Library):
    _MONOTONE_PARAMETERS = ("monotone_constraints",)
    _ALWAYS_TAKES_MISSING = True

    @property
    def stops_early(self) -> bool:
        return bool(self.estimator.early_stopping_rounds)

    @property
    def takes_sparse(self) -> bool:
        return bool(self.estimator.missing == 0)  # A gap is missing whatever this says.

    def native_columns(self, schema: Schema) -> list[int]:
        return _categorical(schema) if self.estimator.enable_categorical else []

    def fit(self, train: Rows, held: Rows | None, native: Sequence[int], schema: Schema) -> Any:
        estimator = clone(self.estimator)
        if native:
            types = ["c" if at in native else "q" for at in range(len(schema.columns))]
            estimator.set_params(feature_types=types)
        if isinstance(together := estimator.interaction_constraints, list | tuple):
            places = [_positions_of(names, "interaction_constraints", schema) for names in together]
            estimator.set_params(interaction_constraints=str(places))
        options: dict[str, Any] = {}
        if held is not None:
            options["eval_set"] = [(self.input_of(held.values), held.labels)]
            options |= {"sample_weight_eval_set": [held.weights], "verbose": False}
        return self._fit(estimator, train, **options)

    def rounds_of(self, fitted: Any) -> int:
        return int(fitted.best_iteration) + 1

    def with_rounds(self, rounds: int) -> Library:
        return self.with_params(n_estimators=rounds, early_stopping_rounds=None)


class _CatBoost(Library):
    _MONOTONE_PARAMETERS = ("monotone_constraints",)
    _ROUNDS = ("iterations", "n_estimators", "num_boost_round", "num_trees")
    _STOPS = ("early_stopping_rounds", "od_wait", "od_pval", "od_type")
    _ALWAYS_TAKES_MISSING = True
    has_counters = True

    @property
    def stops_early(self) -> bool:
        return bool(self._given(*self._STOPS))

    @property
    def most_rounds(self) -> int:
        return int(self._given(*self._ROUNDS) or 1000)

    @property
    def takes_sparse(self) -> bool:
        return False

    def with_params(self, **changes: Any) -> Self:
        """Its lists do not survive `clone`. None takes a parameter away."""
        return type(self)(type(self.estimator)(**self.estimator.get_params() | changes))

    def with_monotone(self, signs: Signs, width: int) -> Self:
        if not signs:
            return self
        # A test of a number inside a combination would escape the constraint.
        listed = [signs.get(at, 0) for at in range(width)]
        return self.with_params(monotone_constraints=listed, max_ctr_complexity=1)

    def with_seed(self, seed: int) -> Self:
        is_seeded = self._given("random_seed", "random_state") is not None
        return self if is_seeded else self.with_params(random_seed=seed)

    def native_columns(self, schema: Schema) -> list[int]:
        return _categorical(schema)

    def fit(self, train: Rows, held: Rows | None, native: Sequence[int], schema: Schema) -> Any:
        from catboost import Pool

        asked = self._given("cat_features")
        for at in _positions_of([] if asked is None else asked, "cat_features", schema):
            if at not in native:
                raise InputError(
                    f"`cat_features` lists {schema.names[at]!r}, which holds numbers. List it in "
                    "GBDTLRClassifier's `categorical`, which is passed on."
                )
        changes: dict[str, Any] = {"cat_features": None}
        if self._given("verbose", "silent", "logging_level") is None:
            changes["logging_level"] = "Silent"
        if self._given("allow_writing_files", "train_dir", "save_snapshot") is None:
            changes["allow_writing_files"] = False
        if isinstance(by_class := self._given("class_weights"), dict):
            changes["class_weights"] = _by_position(by_class, "class_weights", train)
        columns, names = HashedColumns(schema), list(schema.names)

        def pool(rows: Rows) -> Any:
            shown = columns.library_input(self.input_of(rows.values), names)
            return Pool(shown, rows.labels, list(native), weight=rows.weights, feature_names=names)

        estimator = self.with_params(**changes).estimator
        return estimator.fit(pool(train), eval_set=None if held is None else pool(held))

    def rounds_of(self, fitted: Any) -> int:
        return int(fitted.best_iteration_) + 1

    def with_rounds(self, rounds: int) -> Library:
        unset = dict.fromkeys((*self._ROUNDS, *self._STOPS, "use_best_model"))
        return self.with_params(**unset | {"iterations": rounds})

    def like(self, fitted: Any) -> Library:
        return self.with_params(learning_rate=fitted.learning_rate_, eta=None)

    def _given(self, *names: str) -> Any:
        """The value of the first of these parameters that is set."""
        given = self.estimator.get_params()
        return next((given[name] for name in names if given.get(name) is not None), None)


_LIBRARIES = {
    "CatBoostClassifier": _CatBoost,
    "CatBoostRegressor": _CatBoost,
    "LGBMModel": _LightGBM,
    "XGBModel": _XGBoost,
    "BaseHistGradientBoosting": _HistogramBoosting,
    "BaseGradientBoosting": _Boosting,
    "BaseForest": Library,
}


def library_of(estimator: Any, *, sparse: bool = False) -> Library:
    """`sparse` says that the rows came as a sparse matrix, whose gaps XGBoost takes as missing."""
    for kind in type(estimator).__mro__:
        if library := _LIBRARIES.get(kind.__name__):
            if sparse and library is _XGBoost and np.isnan(estimator.missing):
                estimator = clone(estimator).set_params(missing=0.0)
            return library(estimator)
    raise UnsupportedError(
        f"Cannot train a {type(estimator).__name__} as `trees`. Pass an instance of an ensemble "
        "from LightGBM, XGBoost, CatBoost or scikit-learn; give one that is fitted in a "
        "FrozenEstimator."
    )


def _best_round(booster: Any, held: Rows, patience: int) -> int:
    """The round of least held-out loss, up to where so many rounds in a row bring no gain."""
    if hasattr(booster, "staged_predict_proba"):
        stages = booster.staged_predict_proba(held.values)
        losses = (log_loss(held.labels, stage, held.weights) for stage in stages)
    else:
        stages = booster.staged_predict(held.values)
        losses = (np.average((stage - held.labels) ** 2, weights=held.weights) for stage in stages)
    best, least = 1, np.inf
    for rounds, loss in enumerate(losses, 1):
        if loss < least:
            best, least = rounds, loss
        elif rounds - best >= patience:
            break
    return best


def _by_position(by_class: dict[Any, float], parameter: str, rows: Rows) -> dict[int, float]:
    labels = rows.classes.tolist()
    if unknown := by_class.keys() - set(labels):
        raise InputError(f"`{parameter}` lists {unknown.pop()!r}, which is no class.")
    return dict(enumerate(by_class.get(label, 1) for label in labels))


def _positions_of(columns: Any, parameter: str, schema: Schema) -> list[int]:
    """Names, positions or a mask as positions, since the library is given no names."""
    given = np.asarray(columns)
    if given.dtype.kind in "OU":
        if unknown := set(given.tolist()).difference(schema.names):
            raise InputError(f"`{parameter}` lists {min(unknown)!r}, not a column.")
        given = np.isin(schema.names, given)
    return list(map(int, np.flatnonzero(given) if given.dtype == bool else given))


def _categorical(schema: Schema) -> list[int]:
    return [at for at, column in enumerate(schema.columns) if column.kind != "numeric"]
