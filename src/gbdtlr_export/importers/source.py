"""What every importer makes: a library's ensemble, beside our reading of it."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from math import isfinite
from typing import Any

import numpy as np

from gbdtlr_export.errors import UnsupportedError, listed
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import Forest, Label, Model, Regression, Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.checks import require_within_limit

_USE_AS_TREES = "Its leaves can still feed a regression: pass it to GBDTLRClassifier as `trees`."
UPGRADE = "Upgrade gbdtlr-export, or train with an earlier release of the library."


class Source(ABC):
    """A fitted ensemble. All its leaves and predictions come from the library itself.

    `leaves` and `predict` take data in any form that a `Scorer` does, and restate it for the
    library. `library_leaves` and `library_predict` hand their argument over untouched.

    Attributes
    ----------
    schema, forest
        The columns and the trees, which are known even where `to_model` refuses.
    is_live
        False for a model file, whose library need not be installed.
    sums_in_float32
        Whether the library's own scores have only float32's precision.
    scores_missing
        False if the library routes missing values but refuses to score them.
    monotone
        The monotone constraints that the source records: +1 or -1, by column position.
    leaf_counts
        What `forest.leaf_counts` hold, if not counts of rows.
    """

    schema: Schema
    forest: Forest
    is_live = True
    sums_in_float32 = False
    scores_missing = True
    monotone: Mapping[int, int] = {}
    leaf_counts: str | None = None

    @property
    def tree_metadata(self) -> dict[str, Any]:
        """The entries "monotone" and "leaf_counts" of a model's metadata, where they apply."""
        monotone = {self.schema.names[at]: sign for at, sign in self.monotone.items()}
        entries = {"monotone": monotone, "leaf_counts": self.leaf_counts}
        return {key: value for key, value in entries.items() if value}

    @abstractmethod
    def to_model(self) -> Model:
        """The model that predicts what the library does, or an UnsupportedError."""

    def misreading(self) -> str | None:
        """Why the installed library would not score this file as the release that wrote it did."""
        return None

    def leaves(self, X: Any) -> Array:
        """(rows, trees): the library's leaf ids."""
        rows = self._encode(X)
        found = self._leaves(rows) if len(rows) else np.empty(0)
        return np.asarray(found, np.int32).reshape(len(rows), self.forest.tree_count)

    def predict(self, X: Any) -> Array:
        """(rows,) or (rows, outputs). Of two classes, the second one's probability."""
        rows = self._encode(X)
        return np.asarray(self._predict(rows) if len(rows) else (), np.float64)

    @abstractmethod
    def library_leaves(self, X: Any) -> Array:
        """The leaf ids of each row in turn, in the library's own shape and type."""

    @abstractmethod
    def library_predict(self, X: Any) -> Array:
        """Like `predict`."""

    @abstractmethod
    def _leaves(self, rows: Array) -> Array:
        """`library_leaves` for encoded rows."""

    @abstractmethod
    def _predict(self, rows: Array) -> Array:
        """`library_predict` for encoded rows."""

    def _encode(self, X: Any) -> Array:
        return np.asarray(self._encoder.encode(X), np.float64)

    @lazy
    def _encoder(self) -> Encoder:
        return Encoder(self.schema)


def wrapper_predict(estimator: Any, X: Any, outputs: int) -> Array:
    """What a scikit-learn estimator predicts, in the shape of a model with so many outputs."""
    if not hasattr(estimator, "classes_"):
        return np.asarray(estimator.predict(X))
    probabilities = np.asarray(estimator.predict_proba(X))
    return probabilities[:, 1] if outputs == 1 else probabilities


@contextmanager
def ignoring_absent_names() -> Iterator[None]:
    """For encoded rows: their columns are matched, and huge values overflow only a harmless sum."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def refusal(what: str, advice: str = _USE_AS_TREES) -> UnsupportedError:
    return UnsupportedError(f"Cannot convert {what} exactly. {advice}")


def refuse_unknown(what: str, found: Iterable[Any], known: Collection[Any]) -> None:
    """Refuse fields or kinds of node that we do not know, since any of them may change a score."""
    if unknown := sorted(set(found).difference(known)):
        raise refusal(f"{what} {listed(unknown)}, whose meaning is not known,", UPGRADE)


def summed_leaves(
    values: Sequence[Array], tree_outputs: Any, outputs: int, bias: Any = 0.0
) -> Regression:
    """The regression that adds up each tree's leaf values, in the tree's own output.

    A tree whose values are (leaves, outputs) adds to every output.
    """
    leaves = sum(map(len, values))
    require_within_limit("outputs", outputs)
    require_within_limit("weights", leaves * outputs)
    weights, start = np.zeros((leaves, outputs)), 0
    for tree, output in zip(values, tree_outputs, strict=True):
        weights[start : start + len(tree), output if tree.ndim == 1 else slice(None)] = tree
        start += len(tree)
    return Regression.of_leaves(weights, bias)


def class_labels(estimator: Any, link: str, outputs: int) -> tuple[Label, ...] | None:
    """A classifier's own labels; otherwise 0, 1, ... wherever the link gives probabilities."""
    if hasattr(estimator, "classes_"):
        return tuple(np.asarray(estimator.classes_).tolist())
    return tuple(range(max(outputs, 2))) if link in ("sigmoid", "softmax") else None


def constrained(signs: Sequence[Any]) -> dict[int, int]:
    """From a library's -1, 0 or +1 for each column to `Source.monotone`."""
    return {at: int(sign) for at, sign in enumerate(signs) if sign}


def provenance(library: str, version: str | None, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A model's metadata, with those parameters that JSON can hold."""
    plain = {
        name: value
        for name, value in parameters.items()
        if type(value) in (str, int, bool) or (type(value) is float and isfinite(value))
    }
    return {"libraries": {library: version} if version else {}, "parameters": plain}
