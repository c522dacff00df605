"""The scikit-learn estimator."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_random_state

from gbdtlr_export.errors import InputError
from gbdtlr_export.importers.source import provenance
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.inputs.inference import infer_schema
from gbdtlr_export.inputs.tables import Table, is_sparse, open_table
from gbdtlr_export.measures.sampling import check_rate
from gbdtlr_export.model import Model, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.profiles.examples import ExampleRows, example_profile
from gbdtlr_export.training.adoption.candidates import Parts
from gbdtlr_export.training.adoption.evidence import Evidence
from gbdtlr_export.training.adoption.from_fitted import (
    centred_on,
    declared_layout,
    design_by_scores,
    design_without_scores,
)
from gbdtlr_export.training.adoption.heads import parted, reads_originals
from gbdtlr_export.training.data.column_arguments import ColumnArguments
from gbdtlr_export.training.data.fit_arguments import (
    check_table,
    group_numbers,
    joined_validation,
    training_rows,
    validation_rows,
)
from gbdtlr_export.training.data.folds import thin_negatives
from gbdtlr_export.training.data.labelled_rows import Rows, batches
from gbdtlr_export.training.data.rare_categories import pool_rare_categories
from gbdtlr_export.training.data.repeats import check_held_out, resolve_repeats
from gbdtlr_export.training.data.sparse_values import (
    Values,
    sparse_values,
    stays_sparse,
    stored_per_row,
)
from gbdtlr_export.training.data.times import time_ranks, without_column
from gbdtlr_export.training.data.uninformative import (
    may_name_columns,
    row_ids,
    unvarying,
    without_columns,
)
from gbdtlr_export.training.fit import Fitted, Plan
from gbdtlr_export.training.linear.design import Design, intercept_first
from gbdtlr_export.training.linear.leaf_order import Signs
from gbdtlr_export.training.linear.monotone import check_kept, check_signs, parse_signs
from gbdtlr_export.training.linear.terms import Terms, category_features, choose_terms
from gbdtlr_export.training.profiling import training_profile
from gbdtlr_export.training.trees.defaults import default_trees
from gbdtlr_export.training.trees.fitted_trees import Trees, frozen_trees
from gbdtlr_export.training.trees.growth import Recipe
from gbdtlr_export.training.trees.libraries import library_of
from gbdtlr_export.training.trees.overlap import check_overlap

_SAME_SHIFT = 0.3  # in log-odds: the error of an estimated number of copies
_STARTING_POINTS: dict[str, Callable[[], Any]] = {
    "trees": default_trees,
    "linear": partial(LogisticRegression, max_iter=1000),
}


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """The estimator was used before `fit`."""


class GBDTLRClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Trees whose one-hot leaves feed a logistic regression.

    Parameters
    ----------
    trees
        An unfitted ensemble from LightGBM, XGBoost, CatBoost or scikit-learn, or a fitted one in a
        `FrozenEstimator`. By default, LightGBM trees tuned by cross-validation.
    linear
        An unfitted scikit-learn logistic model. By default, a stack of ridge regressions.
    categorical
        Names or positions of integer columns that hold ids. Text and category columns need none.
    crosses
        Combinations of categorical columns, such as `[("user", "item")]`, for the trees and the
        regression to look up. "auto" keeps those that pay on held-out rows; None has none.
    monotone
        By column, 1 if the probability must never fall as the value rises, or -1 if never rise.
    passthrough
        Whether the row's own features join the leaves in the regression.
    holdout
        The share of rows that go to the regression alone; the trees get the rest. By default
        both see every row.
    negative_sample_rate
        The share of the first class's rows to train on. The bias undoes the sampling.
    upstream_negative_rate
        The share of them that was kept before the rows got here. The bias undoes that too.
    random_state
        Seeds the sampling, and `trees` and `linear` where they have no seed of their own.

    Attributes
    ----------
    trees_, linear_
        The fitted parts. The trees see a number in place of each category: use `apply`.
    schema_
        The columns, with the categories that have weights of their own.
    left_out_
        The columns that could tell nothing, such as a row id. The model does not have them.
    crosses_
        The crosses that the model has, as tuples of column names.
    metrics_
        Quality on the rows that its "measured_on" entry names; empty if none were held out.
    """

    __metadata_request__fit: ClassVar = {"X_val": True, "y_val": True, "sample_weight_val": True}

    def __init__(
        self,
        trees: Any = None,
        linear: Any = None,
        *,
        categorical: Collection[str | int] | None = None,
        crosses: Literal["auto"] | Sequence[Sequence[str | int]] | None = "auto",
        monotone: Mapping[Any, int] | Sequence[int] | None = None,
        passthrough: bool = True,
        holdout: float | None = None,
        negative_sample_rate: float = 1.0,
        upstream_negative_rate: float = 1.0,
        random_state: Any = None,
    ) -> None:
        self.trees = trees
        self.linear = linear
        self.categorical = categorical
        self.crosses = crosses
        self.monotone = monotone
        self.passthrough = passthrough
        self.holdout = holdout
        self.negative_sample_rate = negative_sample_rate
        self.upstream_negative_rate = upstream_negative_rate
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        validation: Any = None,
        groups: Any = None,
        time: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        example: Any = None,
    ) -> Self:
        """Train on a table of numbers, strings and ids, any of which may be missing.

        `time` is a value for each row, or the name of a column, which is then no feature. Choices
        are made on the latest rows, and the final model is trained on all.

        `groups` is a value for each row, such as a user id, or the name of a column. The rows of
        one group are held out together.

        `validation` is `(X, y)` or `(X, y, sample_weight)`: rows on which to tune in place of
        cross-validation. They are not trained on. `X_val`, `y_val` and `sample_weight_val` are the
        same in parts, so that a `Pipeline` with `transform_input=["X_val"]` can transform them.

        `example` is for frozen trees, as for `convert`: CatBoost's need their own training table.
        """
        self._check_parameters()
        validation = joined_validation(validation, X_val, y_val, sample_weight_val)
        X = open_table(X)
        check_table(X)
        arguments, groups, times = (
            ColumnArguments(X, time),
            group_numbers(groups, X),
            time_ranks(time, X),
        )
        categorical = arguments.categorical(self.categorical)
        if isinstance(time, str):
            check_table(X := without_column(X, time))
        random = check_random_state(self.random_state)
        seed = int(random.randint(2**31 - 1))
        example = X if example is None else example
        frozen = (
            frozen_trees(self.trees, example) if isinstance(self.trees, FrozenEstimator) else None
        )
        schema = _schema_of(frozen, X) if frozen else infer_schema(X, categorical)
        given = training_rows(schema, X, y, sample_weight, groups, times)
        rows, upstream_rate = self._without_copies(given)
        # Frozen trees may have been grown on either form of the rows.
        forms = [rows] if rows is given else [given, rows]
        is_seen = validation is None and self._trees_have_seen(frozen, *forms)
        del given, forms
        can_leave_out = schema.named and not frozen and not may_name_columns(self.trees)
        useless = row_ids(schema, rows) if can_leave_out else {}
        rows, kept = thin_negatives(rows, self.negative_sample_rate, random)
        if not frozen:
            schema = pool_rare_categories(schema, rows, is_tuned=self.linear is None)
        if validation is not None:
            validation = validation_rows(schema, rows, validation)
            validation = resolve_repeats(validation, is_corrected=self.upstream_negative_rate < 1)
            check_held_out(rows, validation)
            is_seen = self._trees_have_seen(frozen, validation)
            validation = validation.before_sampling(1 / kept)  # as if thinned like the rest
        asked = {} if self.monotone is None else arguments.monotone(self.monotone, schema)
        given_names = schema.names
        if can_leave_out:
            wanted = self._columns_asked_for(arguments, asked, schema, rows)
            useless = {
                at: why
                for at, why in (useless | unvarying(schema, rows)).items()
                if at not in wanted
            }
            schema, rows, validation = without_columns(useless, schema, rows, validation)
        trees, signs = self._trees(frozen, schema, rows, parse_signs(asked, schema), seed, X)
        coded = _coded_columns(frozen, X, categorical) if frozen else set()
        check_signs(signs, schema, coded, len(rows.classes), self.linear)
        terms = choose_terms(schema, rows, coded, signs) if self.passthrough else Terms()
        crosses = arguments.crosses(self.crosses, schema, category_features(schema, rows, coded))
        if crosses and frozen and not self.passthrough:
            raise InputError("Frozen trees cannot read crosses, so they need `passthrough=True`.")
        plan = Plan(
            schema,
            trees=trees,
            linear=None if self.linear is None else _seeded(self.linear, seed),
            terms=terms,
            crosses=crosses,
            holdout=self.holdout,
            validation=validation,
            negative_rate=kept * upstream_rate,
            random=random,
        )
        fitted = plan.fit(rows)
        model = fitted.design.model(fitted.linear, None, {})
        profile = training_profile(model, rows, validation, plan.negative_rate)
        metrics = {} if is_seen else fitted.metrics
        return self._keep(replace(fitted, metrics=metrics, profile=profile), given_names)

    @classmethod
    def from_fitted(
        cls,
        trees: Any,
        linear: Any,
        encoder: Any = None,
        *,
        numeric: Literal["before", "after"] | None = None,
        numeric_columns: Sequence[str | int] | None = None,
        feature_names: Iterable[str] | None = None,
        num_leaves: int | None = None,
        example: Any = None,
        scores: Any = None,
        shift: int = 0,
    ) -> Self:
        """Adopt trees and a regression that were trained elsewhere.

        The layout of the leaves must be declared (by `encoder`, by `num_leaves` and `shift`, or by
        feature names that end in tree and leaf, like `gbdt_leaf_3_17`), or be shown by `scores`.

        Parameters
        ----------
        trees
            A fitted ensemble, or the path of its model file.
        linear
            The fitted regression, or a `Pipeline` of the encoder and that.
        encoder
            The fitted `OneHotEncoder`, or each tree's leaf ids in column order.
        numeric, numeric_columns
            Where the regression has original numeric columns beside the leaves, and which (by
            default all). Not needed if it has feature names.
        feature_names
            The names of the regression's columns, if it was fitted without any. One such as
            `site_news` is a one-hot column of the row's own.
        num_leaves, shift
            Either one declares that leaves lie at `tree * num_leaves + leaf + shift`. A place
            before the first column wraps around to the last.
        example
            Rows in the form used in training, as for `convert`.
        scores
            Your own pipeline's probabilities for `example`. They confirm a declared layout, or find
            one among those in common use.
        """
        if hasattr(example, "read_all"):  # an Arrow stream, which is needed twice
            example = example.read_all()
        adopted = frozen_trees(trees, example)
        linear, encoder = parted(linear, encoder)
        if feature_names is None and reads_originals(encoder, adopted.source.schema):
            feature_names, encoder = encoder.get_feature_names_out(), None
        parts = Parts(adopted, linear, feature_names)
        declared = declared_layout(parts, encoder, num_leaves, shift)
        rows = None if example is None else ExampleRows(adopted.source.schema, example)
        if scores is None:
            design = design_without_scores(parts, declared, parts.numbers(numeric, numeric_columns))
        else:
            evidence = Evidence(adopted, linear, rows, scores)
            design = design_by_scores(parts, declared, numeric, numeric_columns, evidence)
        profile = None
        if rows is not None:
            design = centred_on(design, rows)
            profile = example_profile(design.model(linear, None, {}), rows)
        frozen, has_terms = FrozenEstimator(adopted.estimator), design.terms.size > 0
        fitted = Fitted(adopted, design, linear, {}, profile=profile)
        return cls(frozen, linear, passthrough=has_terms)._keep(fitted)

    def predict_proba(self, X: Any) -> Array:
        """(rows, classes): the library's own leaves, one-hot encoded, through `linear_`."""
        return self._regress(X, "predict_proba", (0, len(self._parts.linear.classes_)))

    def decision_function(self, X: Any) -> Array:
        """(rows,) log-odds of the second class, or (rows, classes) scores ahead of softmax."""
        classes = len(self._parts.linear.classes_)
        return self._regress(X, "decision_function", (0,) if classes == 2 else (0, classes))

    def predict(self, X: Any) -> Array:
        """(rows,): the likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def apply(self, X: Any) -> Array:
        """(rows, trees): the library's own leaf ids."""
        return np.vstack([leaves for _, leaves in self._routed(X)])

    def transform(self, X: Any) -> Any:
        """The one-hot leaves as a sparse (rows, leaves) matrix, by tree and then by leaf id."""
        leaves = Design.standard(self._parts.design.schema, self._parts.trees.forest, Terms())
        return sparse.vstack(list(self._matrices(X, leaves)), format="csr")

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of `transform`'s columns: `gbdt_leaf_3_17` is leaf 17 of tree 3."""
        pairs = sorted(self._parts.trees.index.pairs())
        return np.array([f"gbdt_leaf_{tree}_{leaf}" for tree, leaf in pairs], dtype=object)

    def to_model(self) -> Model:
        """The fitted model as plain arrays. `convert` gives the same, after checking it."""
        parts = self._parts
        model = parts.design.model(parts.linear, parts.gradient_squares, self._metadata())
        return parts.profile.added_to(model) if parts.profile else model

    def set_params(self, **params: Any) -> Self:
        """As usual, except that `trees__*` and `linear__*` also work on the defaults."""
        for part, make in _STARTING_POINTS.items():
            is_tuned = any(name.startswith(f"{part}__") for name in params)
            if is_tuned and params.get(part, getattr(self, part)) is None:
                params[part] = make()
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        if self.holdout is not None and not (
            isinstance(self.holdout, Real) and 0 < float(self.holdout) < 1
        ):
            raise InputError(f"holdout is {self.holdout!r}. Give a share between 0 and 1, or None.")
        if self.linear is not None and not hasattr(self.linear, "predict_proba"):
            raise InputError(
                f"`linear` is a {type(self.linear).__name__}, which gives no probabilities. "
                "Use LogisticRegression or SGDClassifier(loss='log_loss')."
            )
        if isinstance(self.linear, FrozenEstimator):
            raise InputError("`linear` is frozen. Adopt a fitted regression with `from_fitted`.")

    def _without_copies(self, given: Rows) -> tuple[Rows, float]:
        """The rows to train on, and the share of negatives that they kept upstream."""
        for name in ("negative_sample_rate", "upstream_negative_rate"):
            check_rate(name, getattr(self, name), len(given.classes))
        rate = self.upstream_negative_rate
        rows = resolve_repeats(given, is_corrected=rate < 1)
        # A rate that was given only to undo over-sampled positives must not undo them twice.
        shift, asked = rows.base_scores[0] - given.base_scores[0], np.log(rate)
        is_undone = abs(shift - asked) < min(_SAME_SHIFT, -asked / 4)
        return rows, float(np.exp(asked - shift)) if is_undone else rate

    def _columns_asked_for(
        self, arguments: ColumnArguments, monotone: Any, schema: Schema, rows: Rows
    ) -> set[int]:
        crosses = arguments.crosses(self.crosses, schema, category_features(schema, rows, ()))
        crossed = (at for cross in crosses or () for at in cross.columns)
        return {*map(schema.names.index, monotone), *crossed}

    def _trees_have_seen(self, frozen: Trees | None, *forms: Rows) -> bool:
        """Ask before thinning the rows, which changes how they fill the leaves."""
        if frozen is None or self.linear is not None:
            return False
        return any(check_overlap(frozen, rows) for rows in forms)

    def _trees(
        self, frozen: Trees | None, schema: Schema, rows: Rows, asked: Signs, seed: int, X: Table
    ) -> tuple[Recipe | Trees, Signs]:
        """The trees or their recipe, and their monotone constraints, with those `asked` for."""
        if frozen:
            check_kept(asked, frozen.source.monotone, schema, can_add=False)
            return frozen, frozen.source.monotone
        given = library_of(default_trees(rows) if self.trees is None else self.trees)
        library = library_of(_seeded(given.estimator, seed), sparse=is_sparse(X.matrix))
        check_kept(asked, own := library.monotone_signs(schema), schema, can_add=True)
        signs = {**own, **asked}
        library = library.with_monotone(signs, len(schema.columns))
        return Recipe(library, schema, seed, is_default=self.trees is None), signs

    def _keep(self, fitted: Fitted, given_names: Sequence[str] = ()) -> Self:
        self._fitted, self._encoder = fitted, Encoder(fitted.design.schema)
        self.trees_, self.linear_ = fitted.trees.estimator, fitted.linear
        self.schema_, self.metrics_ = fitted.design.schema, fitted.metrics
        self.classes_, names = fitted.linear.classes_, self.schema_.names
        crossed = (table.columns for table in fitted.design.tables if len(table.columns) > 1)
        self.crosses_ = list(dict.fromkeys(tuple(names[at] for at in each) for each in crossed))
        self.n_features_in_, kept = len(given_names or names), set(names)
        self.left_out_ = [name for name in given_names if name not in kept]
        if self.schema_.named:
            self.feature_names_in_ = np.array(given_names or names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    @property
    def _parts(self) -> Fitted:
        if not hasattr(self, "_fitted"):
            raise NotFittedError("This GBDTLRClassifier is not fitted yet. Call `fit` first.")
        return self._fitted

    def _routed(self, X: Any) -> Iterator[tuple[Values, Array]]:
        """Batches of encoded rows, each with the library's leaf ids."""
        trees, design, offered = self._parts.trees, self._parts.design, open_table(X)
        is_unnamed = offered.names is None and offered.width != len(self.schema_.columns)
        if is_unnamed and offered.width != self.n_features_in_:
            raise InputError(
                f"X has {offered.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns used in training."
            )
        if is_unnamed:  # It has the columns that were left out.
            offered = Table(
                offered.rows, offered.width, list(self.feature_names_in_), offered.cells
            )
        if stays_sparse(self.schema_, offered):
            values = sparse_values(self._encoder, offered)
            for batch in batches(len(values), design.cells_per_row + stored_per_row(values)):
                yield (part := values[batch]), trees.library_leaves(part)
            return
        table = self._encoder.bind(offered)
        for batch in batches(table.rows, trees.forest.tree_count + self.n_features_in_):
            part = np.asarray(table.encode(batch.start, batch.stop), np.float64)
            yield part, trees.library_leaves(part)

    def _matrices(self, X: Any, design: Design) -> Iterator[Any]:
        for values, leaves in self._routed(X):
            yield design.matrix(self._parts.trees.index.positions(leaves), values)

    def _regress(self, X: Any, method: str, empty: tuple[int, ...]) -> Array:
        predict = intercept_first(self._parts.linear, method)
        parts = [predict(rows) for rows in self._matrices(X, self._parts.design) if rows.shape[0]]
        return np.concatenate([np.empty(empty), *parts])

    def _metadata(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        for name, part in (("trees", self.trees_), ("linear", self.linear)):
            parameters[name] = "tuned" if part is None else type(part).__name__
            own = part.get_params(deep=False) if hasattr(part, "get_params") else {}
            parameters |= {f"{name}__{key}": value for key, value in own.items()}
        metadata = provenance("scikit-learn", version("scikit-learn"), parameters)
        parts = self._parts
        metadata["libraries"] |= parts.trees.library_versions()
        if self.linear is None and (signs := parts.trees.source.monotone):
            metadata["monotone"] = {self.schema_.names[at]: sign for at, sign in signs.items()}
        if unit := parts.trees.source.leaf_counts:
            metadata["leaf_counts"] = unit if parts.design.forest is parts.trees.forest else "rows"
        if self.left_out_:
            metadata["left_out"] = self.left_out_
        return metadata | {"metrics": self.metrics_}


def _coded_columns(frozen: Trees, table: Table, categorical: Any) -> set[int]:
    """The columns that hold ids, though the schema of frozen trees may call them numeric."""
    coded = {f.column for f in frozen.forest.features if f.is_categorical}
    if categorical is not None:
        found = infer_schema(table, categorical)
        ids = {found.names[at] for at in found.positions("integer")}
        names = frozen.source.schema.names if found.named else found.names
        coded |= {at for at, name in enumerate(names) if name in ids}
    return coded


def _schema_of(frozen: Trees, X: Table) -> Schema:
    # Trees known to be trained sparse take 0 as missing, so the terms need not tell the two apart.
    schema = frozen.source.schema
    return replace(schema, absent_is_missing=False) if is_sparse(X.matrix) else schema


def _seeded(estimator: Any, seed: int) -> Any:
    is_unseeded = estimator.get_params(deep=False).get("random_state", 0) is None
    return clone(estimator).set_params(random_state=seed) if is_unseeded else estimator
