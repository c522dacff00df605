"""`Source`, which every importer returns, and what the importers have in common."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import BoostedLeaves, Forest, KeyedTable, Link, Model, Regression, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require_within_limit

_PROBABILITIES = ("sigmoid", "softmax")


class Source(ABC):
    """A fitted ensemble. All its leaves and predictions come from the library itself.

    `leaves` and `predict` take data in any form that a `Scorer` does, and restate it for the
    library. `library_leaves` and `library_predict` hand their argument over untouched.

    Attributes
    ----------
    schema, tables, forest
        The columns, the keyed tables and the trees, which are known even where `to_model` refuses.
    extra_trees
        As in `Model`. `leaves` has none of those trees.
    is_live
        False for a model file, whose library need not be installed.
    sums_in_float32
        Whether the library's own scores have only float32's precision.
    has_numeric_terms
        Whether a score moves with a column's value, and so with any rounding of it.
    scores_missing
        False if the library routes missing values but refuses to score them.
    best_tree_count
        How many trees the best iteration has, where `forest` may go on past that.
    leaf_counts
        What `forest.leaf_counts` hold, if not counts of rows.
    """

    schema: Schema
    tables: tuple[KeyedTable, ...] = ()
    forest: Forest
    extra_trees = 0
    is_live = True
    sums_in_float32 = False
    has_numeric_terms = False
    scores_missing = True
    best_tree_count: int | None = None
    leaf_counts: str | None = None
    _monotone_signs: Sequence[Any] = ()

    @property
    def last(self) -> "Source":
        """The source of a pipeline's last step. Any other source is its own."""
        return self

    @property
    def monotone(self) -> dict[int, int]:
        """The monotone constraints that the source records: +1 or -1, by column position."""
        return {at: int(sign) for at, sign in enumerate(self._monotone_signs) if sign}

    @abstractmethod
    def to_model(self) -> Model:
        """The model that predicts what the library does, or an UnsupportedError."""

    def use_link(self, link: Link) -> None:
        """Follow the sum of the leaves by this link, where the source records none."""
        raise InputError("`link` is only for a custom objective. This source records its own.")

    def misreading(self) -> str | None:
        """Why the installed library would not score this file as the release that wrote it did."""
        return None

    def leaves(self, X: Any) -> Array:
        """(rows, trees): the library's leaf ids."""
        rows = np.asarray(self._encoder.encode(X), np.float64)
        found = self._ask(self.library_leaves, rows) if len(rows) else np.empty(0)
        trees = self.forest.tree_count - self.extra_trees
        return np.asarray(found, np.int32).reshape(len(rows), trees)

    def predict(self, X: Any) -> Array:
        """(rows,) or (rows, outputs). Of two classes, the second one's probability."""
        rows = np.asarray(self._encoder.encode(X), np.float64)
        return np.asarray(self._ask(self.library_predict, rows) if len(rows) else (), np.float64)

    @abstractmethod
    def library_leaves(self, X: Any) -> Array:
        """The leaf ids of each row in turn, in the library's own shape and type."""

    @abstractmethod
    def library_predict(self, X: Any) -> Array:
        """Like `predict`."""

    @abstractmethod
    def _library_input(self, rows: Array) -> Any:
        """Encoded rows in a form that the library takes."""

    def _ask(self, method: Callable[[Any], Array], rows: Array) -> Array:
        # The columns are already matched, and huge values overflow only a sum in an input check.
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            return method(self._library_input(rows))

    def _model(
        self,
        regression: Regression,
        link: Link,
        scale: float,
        fitted: Any,
        metadata: dict[str, Any],
    ) -> Model:
        """The classes are those of `fitted`; failing that 0, 1, ... if there are probabilities."""
        classes = tuple(range(max(regression.outputs, 2))) if link in _PROBABILITIES else None
        if hasattr(fitted, "classes_"):
            classes = tuple(np.asarray(fitted.classes_).tolist())
        if self.leaf_counts:
            metadata["leaf_counts"] = self.leaf_counts
        if signs := self.monotone:
            if _keeps_order(self.forest, regression.stored_leaves, signs):
                metadata["monotone"] = {self.schema.names[at]: sign for at, sign in signs.items()}
            else:  # Only what was asked of the library, from which `refit` still takes them.
                asked = [signs.get(at, 0) for at in range(len(self.schema.columns))]
                metadata["parameters"]["monotone_constraints"] = ",".join(map(str, asked))
        return Model(
            self.schema,
            self.forest,
            regression,
            link,
            scale,
            classes,
            metadata=metadata,
            tables=self.tables,
        )

    @lazy
    def _encoder(self) -> Encoder:
        return Encoder(self.schema)


def _keeps_order(forest: Forest, weights: Array, signs: Mapping[int, int]) -> bool:
    """Whether at each constrained split, every leaf on one side is at most any on the other.

    Libraries can break their own constraints: LightGBM's "advanced" method where values are
    missing, and the losses whose leaves are set to a median or a quantile after the tree is grown.
    """
    by_split = np.array([signs.get(f.column, 0) for f in forest.features], int)[forest.feature]
    by_split[forest.threshold == inf] = 0  # Those only set missing values apart.
    for split in np.flatnonzero(by_split):
        first, middle, end = (bound[split] for bound in forest.spans)
        left, right = np.split(by_split[split] * weights[first:end], [middle - first])
        if (left.max(axis=0) > right.min(axis=0)).any():
            return False
    return True


def wrapper_predict(estimator: Any, X: Any, outputs: int) -> Array:
    """What a scikit-learn estimator predicts, in the shape of a model with so many outputs."""
    if not hasattr(estimator, "classes_"):
        return np.asarray(estimator.predict(X))
    probabilities = np.asarray(estimator.predict_proba(X))
    return probabilities[:, 1] if outputs == 1 else probabilities


def summed_leaves(
    values: Sequence[Array], tree_outputs: Any, outputs: int, bias: Any = 0.0
) -> Regression:
    """The regression that adds up each tree's leaf values, in the tree's own output.

    A tree whose values are (leaves, outputs) adds to every output.
    """
    leaves = sum(map(len, values))
    require_within_limit("outputs", outputs)
    if outputs > 1 and all(tree.ndim == 1 for tree in values):
        served = np.repeat(tree_outputs, list(map(len, values)))
        boosted = BoostedLeaves(np.concatenate(values), served)
        return Regression(np.broadcast_to(bias, (1, outputs)), boosted=boosted)
    require_within_limit("weights", leaves * outputs)
    weights, start = np.zeros((leaves, outputs)), 0
    for tree, output in zip(values, tree_outputs, strict=True):
        weights[start : start + len(tree), output if tree.ndim == 1 else slice(None)] = tree
        start += len(tree)
    return Regression.of_leaves(weights, bias)


def provenance(library: str, version: str | None, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A model's metadata, with the parameters that are text or numbers. An infinity is text."""
    plain = {}
    for name, given in parameters.items():
        value = given.item() if isinstance(given, np.generic) else given
        if type(value) in (str, int, bool, float) and value == value:
            plain[name] = str(value) if value in (inf, -inf) else value
    return {"libraries": {library: version} if version else {}, "parameters": plain}
