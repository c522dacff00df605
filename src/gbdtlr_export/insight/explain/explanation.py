"""A row's score, as contributions of its columns and as terms, each of which add up to it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from gbdtlr_export.errors import InputError, listed, quoted
from gbdtlr_export.inputs.labels import label_indices
from gbdtlr_export.insight.explain.conditions import written_name, written_number
from gbdtlr_export.insight.explain.conjunctions import (
    Conjunction,
    extended_column,
    leaf_conjunction,
    slot_conjunction,
)
from gbdtlr_export.insight.explain.effects import TreeEffects
from gbdtlr_export.insight.text import Report, aligned, check_top, counted
from gbdtlr_export.lazy import lazy
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.model import Feature, Model, reference, require_model
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.model.baseline import expected_raw, term_means

if TYPE_CHECKING:
    from gbdtlr_export.scoring.contributions.engine import ContributionEngine

_BATCH = 1024
_CACHED_CONJUNCTIONS = 1 << 14


@dataclass(frozen=True)
class Term:
    """One part of a raw score.

    Attributes
    ----------
    kind
        A "leaf" is of a source tree. A "bin", "category" or "number" is of the row's own column,
        or of a derived one.
    text
        The condition that the row meets, exactly and in full.
    value
        What it adds: a float, or one per output. That is measured from the mean of its tree or
        term over the training rows; those means are part of the bias.
    tree, leaf
        For a "leaf", the tree's position and the source library's leaf id.
    """

    kind: Literal["bias", "leaf", "bin", "category", "number"]
    text: str
    value: float | list[float]
    tree: int | None = None
    leaf: int | None = None


class Explanation(Report):
    """One row's `raw` score, and the `prediction` that follows.

    `expected` and the `columns` add up to `raw`, and so do the `terms`.
    Scores are floats, or lists with one per output.
    """

    def __init__(self, explainer: "_Explainer", row: Array, places: Array, factors: Array) -> None:
        model = explainer.model
        self._explainer, self._model, self._row, self._places = explainer, model, row, places
        self._values = factors[:, None] * model.regression.rows_at(places)
        self._raw = np.cumsum(self._values, axis=0)[-1]  # in order, as the scorers add
        self._leaves = places[1 : 1 + model.forest.tree_count] - 1
        self._values[0] = explainer.expected
        effects = explainer.trees.of_leaves[self._leaves]
        self._values[1 : 1 + len(effects)] = model.regression.widened(effects, self._leaves)
        self._values[1 + len(effects) :] -= explainer.term_means
        self._encoded = row[None, : len(model.schema.columns)]
        self._prediction = reference.predict(model, self._encoded, self._raw[None])[0]
        self.expected = _scores(explainer.expected)
        self.raw, self.prediction = _scores(self._raw), _scores(self._prediction)

    @property
    def terms(self) -> list[Term]:
        """The bias, a leaf of each tree, then the row's own columns."""
        return [self._term(at) for at in range(len(self._places))]

    @property
    def columns(self) -> dict[str, float | list[float]]:
        """Each column's SHAP value, as `Scorer.predict_contributions` gives it."""
        return dict(zip(self._model.feature_names, map(_scores, self._by_column), strict=True))

    def to_dict(self) -> dict[str, Any]:
        found = {
            "prediction": self.prediction,
            "raw": self.raw,
            "link": self._model.link,
            "link_scale": self._model.link_scale,
            "classes": self._model.classes,
            "expected": self.expected,
            "columns": self.columns,
            "terms": self.terms,
        }
        return dict(json_ready(found))

    def __str__(self) -> str:
        model, output = self._model, self._explainer.output
        if output is None:
            output = int(self._prediction.argmax())
        title = f"Prediction {self._prediction[output]:.6g}"
        if model.classes or model.outputs > 1:
            title += f" for {output_name(model, output)}"
        columns, terms = self._column_lines(output), self._term_lines(output)
        return f"{title}\nBy column:\n{columns}\nBy term:\n{terms}"

    def _column_lines(self, output: int) -> str:
        values, top = self._by_column[:, output], self._explainer.top
        order = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
        rows = [(values[at], self._value_text(at)) for at in order[:top].tolist()]
        if len(rest := order[len(rows) :]):
            rows.append((values[rest].sum(), counted(len(rest), "other column")))
        rows += [(self._values[0, output], "expected score"), (self._raw[output], "raw score")]
        return _added_up(rows)

    def _term_lines(self, output: int) -> str:
        values, top = self._values[:, output], self._explainer.top
        order = 1 + np.argsort(-np.abs(values[1:]), kind="stable")
        is_shown = np.full(len(order), top is None)
        if top is not None:
            # Leaves are many and small, so half of the lines are kept for the largest of them.
            is_leaf = (order <= self._model.source_trees) & (values[order] != 0)
            is_shown[np.flatnonzero(is_leaf)[: top // 2]] = True
            is_shown[np.flatnonzero(~is_shown)[: top - is_shown.sum()]] = True
        rows = [
            (values[at], self._source(at), self._text(at, brief=top is not None))
            for at in order[is_shown].tolist()
        ]
        if len(rest := order[~is_shown]):
            rows.append((values[rest].sum(), "", counted(len(rest), "other term")))
        return _added_up([*rows, (values[0], "", "bias")])

    @lazy
    def _by_column(self) -> Array:
        """(columns, outputs)"""
        found = np.zeros((1, self._model.outputs, self._encoded.shape[1] + 1))
        self._explainer.engine.fill(self._encoded, found)
        return found[0, :, :-1].T

    def _term(self, at: int) -> Term:
        kind, text, value = self._kind(at), self._text(at), _scores(self._values[at])
        if kind != "leaf":
            return Term(kind, text, value)
        leaf = self._model.forest.leaf_ids.item(self._leaves[at - 1])
        return Term(kind, text, value, at - 1, leaf)

    def _kind(self, at: int) -> Any:
        trees, categories = self._model.forest.tree_count, self._model.regression.category_terms
        if at <= trees:
            return "bias" if at == 0 else "leaf" if at <= self._model.source_trees else "bin"
        return "category" if at <= trees + len(categories) else "number"

    def _source(self, at: int) -> str:
        return f"tree {at - 1}" if self._kind(at) == "leaf" else self._kind(at)

    def _text(self, at: int, *, brief: bool = False) -> str:
        if at == 0:
            return "bias"
        if self._kind(at) != "number":
            conjunction = self._explainer.conjunction(int(self._places[at]))
            return conjunction.brief(self._row) if brief else conjunction.exact
        return self._value_text(self._model.regression.numeric_terms[at - len(self._places)].column)

    def _value_text(self, position: int) -> str:
        column, value = extended_column(self._model, position), self._row[position]
        if column.kind != "numeric":
            feature = Feature.of_vocabulary(position, len(column.vocabulary))
            return slot_conjunction(self._model, feature, int(feature.slots(value))).exact
        name = written_name(column)
        return f"{name} is missing" if np.isnan(value) else f"{name} = {written_number(value)}"


def explain(
    model: Model,
    row: Any,
    *,
    top: int | None = 10,
    label: Any = None,
    optional: Collection[str] = (),
) -> Explanation:
    """Divide one row's score among its columns, and among its leaves and the regression's terms.

    Parameters
    ----------
    row
        A mapping, a sequence, a 1-D array, a pandas Series or a table of one row.
    top
        How many of the largest columns and terms to print, in brief. None prints all, exactly.
    label
        The class whose terms to print, if the model has an output for each. By default, the
        likeliest.
    optional
        As in `Scorer`.
    """
    explainer = _Explainer(model, top, label, optional, _as_table(row))
    if (rows := explainer.table.rows) != 1:
        raise InputError(f"explain takes one row, not {rows:,}. Call it for each.")
    return next(iter(explainer))


def explain_rows(
    model: Model, X: Any, *, top: int | None = 10, label: Any = None, optional: Collection[str] = ()
) -> Iterator[Explanation]:
    """Like `explain`, for each row of `X` in turn, and much faster than one call per row."""
    return iter(_Explainer(model, top, label, optional, X))


def output_name(model: Model, output: int) -> str:
    if model.classes is None:
        return f"output {output}"
    return f"class {model.classes[output if model.outputs > 1 else 1]!r}"


class _Explainer:
    """Explains each row of a table, with one cache of conjunctions for them all."""

    def __init__(
        self, model: Model, top: int | None, label: Any, optional: Collection[str], X: Any
    ) -> None:
        from gbdtlr_export.inputs.encoder import Encoder

        require_model(model)
        check_top(top)
        self.model, self.top = model, top
        self.table = Encoder(model.schema, optional).bind(X)
        self.trees = TreeEffects(model)
        self.expected, self.term_means = expected_raw(model), term_means(model)
        self.output = None if label is None else _output_of(model, label)
        self.conjunction: Callable[[int], Conjunction] = lru_cache(_CACHED_CONJUNCTIONS)(
            partial(_conjunction_at, model)
        )

    @lazy
    def engine(self) -> "ContributionEngine":
        from gbdtlr_export.scoring.contributions.engine import ContributionEngine

        return ContributionEngine(self.model)

    def __iter__(self) -> Iterator[Explanation]:
        for start, stop in batch_bounds(self.table.rows, _BATCH):
            rows = self.model.extend(self.table.encode(start, stop).astype(np.float64))
            # The reference evaluator spares a compile of the scoring kernels.
            leaves = reference.reached_leaves(self.model.forest, rows)
            places, factors = self.model.regression.design(leaves, rows)
            yield from map(partial(Explanation, self), rows, places, factors)


def _conjunction_at(model: Model, place: int) -> Conjunction:
    """When a leaf's or a category's weight applies, from its row in the matrix."""
    starts = model.regression.term_rows
    if place < starts[0]:
        return leaf_conjunction(model, place - 1)
    term = int(np.searchsorted(starts, place, side="right")) - 1
    return slot_conjunction(model, model.regression.category_terms[term], place - starts[term])


def _output_of(model: Model, label: Any) -> int:
    try:
        position = int(label_indices(model.classes, [label])[0])
    except InputError:
        known = listed(model.classes or ()) or "none"
        raise InputError(f"The model has no class {quoted(label)}. It has {known}.") from None
    if model.outputs > 1:
        return position
    if position == 0:
        raise InputError(f"The model scores {output_name(model, 0)} only. Leave the label out.")
    return 0


def _as_table(row: Any) -> Any:
    is_stream = hasattr(row, "__arrow_c_stream__") and not hasattr(row, "__len__")
    if is_stream or isinstance(row, Mapping) or len(getattr(row, "shape", ())) == 2:
        return row
    if type(row) in (list, tuple) and len(row) == 1 and isinstance(row[0], Mapping | list):
        return row
    return row[None] if isinstance(row, np.ndarray) else [row]


def _added_up(rows: Sequence[tuple[Any, ...]]) -> str:
    return aligned((), [(f"{value:+.4f}", *texts) for value, *texts in rows], "><<")


def _scores(values: Array) -> Any:
    return values.item() if len(values) == 1 else values.tolist()
