"""A row's score, as terms that add up to it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.inputs import BoundTable, bind
from gbdtlr_export.insight.conditions import written_name, written_number
from gbdtlr_export.insight.crosses import Cross, leaf_cross, slot_cross
from gbdtlr_export.insight.importance import leaf_effects
from gbdtlr_export.insight.text import Report, check_top, counted, json_ready, table
from gbdtlr_export.model import Model, reference
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.model.labels import label_indices

_BATCH = 1024
_CACHED_CROSSES = 1 << 14


@dataclass(frozen=True)
class Term:
    """One part of a raw score.

    Attributes
    ----------
    kind
        A "leaf" is of a source tree. A "bin", "category" or "number" is of the row's own column.
    text
        What holds for the row, exactly and in full.
    value
        What it adds: a float, or one per output. A leaf or bin adds what its weight differs by
        from its tree's mean over the training rows; those means are part of the bias.
    tree, leaf
        For a "leaf", the tree's position and the source library's leaf id.
    """

    kind: Literal["bias", "leaf", "bin", "category", "number"]
    text: str
    value: float | list[float]
    tree: int | None = None
    leaf: int | None = None


class Explanation(Report):
    """The `terms` of one row, whose values add up to `raw`, which the link makes `prediction`.

    Scores are floats, or lists with one per output.
    """

    def __init__(self, explainer: "_Explainer", row: Array, places: Array, factors: Array) -> None:
        model = explainer.model
        self._explainer, self._model, self._row, self._places = explainer, model, row, places
        self._values = factors[:, None] * explainer.centered_weights[places]
        weighed = factors[:, None] * model.regression.weights[places]
        self._raw = np.cumsum(weighed, axis=0)[-1]  # in order, as the scorers add
        self._prediction = reference.apply_link(model, self._raw[None])[0]
        self.raw, self.prediction = _scores(self._raw), _scores(self._prediction)

    @property
    def terms(self) -> list[Term]:
        """The bias, a leaf of each tree, then the row's own columns."""
        return [self._term(at) for at in range(len(self._places))]

    def to_dict(self) -> dict[str, Any]:
        found = {
            "prediction": self.prediction,
            "raw": self.raw,
            "link": self._model.link,
            "link_scale": self._model.link_scale,
            "classes": self._model.classes,
            "terms": self.terms,
        }
        return dict(json_ready(found))

    def __str__(self) -> str:
        model, top, output = self._model, self._explainer.top, self._explainer.output
        if output is None:
            output = int(self._prediction.argmax())
        values = self._values[:, output]
        order = (1 + np.argsort(-np.abs(values[1:]), kind="stable")).tolist()
        shown, rest = order[:top], [] if top is None else order[top:]
        rows = [
            (f"{values[at]:+.4f}", self._source(at), self._text(at, brief=top is not None))
            for at in shown
        ]
        if rest:
            rows.append((f"{values[rest].sum():+.4f}", "", counted(len(rest), "other term")))
        rows += [(f"{values[0]:+.4f}", "", "bias"), (f"{self._raw[output]:+.4f}", "", "raw score")]
        title = f"Prediction {self._prediction[output]:.6g}"
        if model.classes or model.outputs > 1:
            title += f" for {output_name(model, output)}"
        return f"{title}\n{table((), rows, '><<')}"

    def _term(self, at: int) -> Term:
        kind, text, value = self._kind(at), self._text(at), _scores(self._values[at])
        if kind != "leaf":
            return Term(kind, text, value)
        return Term(
            kind, text, value, at - 1, self._model.forest.leaf_ids.item(self._places[at] - 1)
        )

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
            cross = self._explainer.cross(int(self._places[at]))
            return cross.brief(self._row) if brief else cross.exact
        column = self._model.regression.numeric_terms[at - len(self._places)].column
        name, value = written_name(self._model.schema.columns[column]), self._row[column]
        return f"{name} is missing" if np.isnan(value) else f"{name} = {written_number(value)}"


def explain(
    model: Model,
    row: Any,
    *,
    top: int | None = 10,
    label: Any = None,
    optional: Collection[str] = (),
) -> Explanation:
    """Write one row's score as terms that add up to it, each leaf as its feature cross.

    Parameters
    ----------
    row
        A mapping, a sequence, a 1-D array, a pandas Series or a table of one row.
    top
        How many of the largest terms to print, in brief. None prints all, exactly.
    label
        The class whose terms to print, if the model has an output for each. By default, the
        likeliest.
    optional
        As in `Scorer`.
    """
    bound = bind(model.schema, _as_table(row), optional)
    if bound.rows != 1:
        raise InputError(f"explain takes one row, not {bound.rows:,}. Use explain_rows for more.")
    return next(_Explainer(model, top, label).explain(bound))


def explain_rows(
    model: Model, X: Any, *, top: int | None = 10, label: Any = None, optional: Collection[str] = ()
) -> Iterator[Explanation]:
    """Like `explain`, for each row of `X` in turn, and much faster than one call per row."""
    return _Explainer(model, top, label).explain(bind(model.schema, X, optional))


def output_name(model: Model, output: int) -> str:
    if model.classes is None:
        return f"output {output}"
    return f"class {model.classes[output if model.outputs > 1 else 1]!r}"


class _Explainer:
    """What the explanations of one call share."""

    def __init__(self, model: Model, top: int | None, label: Any) -> None:
        check_top(top)
        self.model, self.top = model, top
        self.centered_weights = _centered_weights(model)
        self.output = None if label is None else _output_of(model, label)
        self.cross: Callable[[int], Cross] = lru_cache(_CACHED_CROSSES)(partial(_cross_at, model))

    def explain(self, bound: BoundTable) -> Iterator[Explanation]:
        for start in range(0, bound.rows, _BATCH):
            rows = bound.encode(start, min(start + _BATCH, bound.rows)).astype(np.float64)
            # The reference evaluator answers at once, where a kernel might first have to compile.
            leaves = reference.reached_leaves(self.model.forest, rows)
            places, factors = self.model.regression.design(leaves, rows)
            yield from map(partial(Explanation, self), rows, places, factors)


def _centered_weights(model: Model) -> Array:
    """The weights, with each tree's mean moved into the bias.

    Otherwise a tree that carries the base rate, as LightGBM's first does, would top every list.
    """
    weights, (_, effects) = model.regression.weights.copy(), leaf_effects(model)
    means = (model.regression.leaf_weights - effects)[model.forest.leaf_offsets[:-1]]
    weights[0] += means.sum(axis=0)
    weights[1 : 1 + len(effects)] = effects
    return weights


def _cross_at(model: Model, place: int) -> Cross:
    """When this row of the regression's weights applies, if it is a leaf's or a category's."""
    starts = model.regression.term_rows
    if place < starts[0]:
        return leaf_cross(model, place - 1)
    term = int(np.searchsorted(starts, place, side="right")) - 1
    return slot_cross(model, model.regression.category_terms[term], place - starts[term])


def _output_of(model: Model, label: Any) -> int:
    position = int(label_indices(model.classes, [label])[0])
    if model.outputs > 1:
        return position
    if position == 0:
        raise InputError(f"The model scores {output_name(model, 0)} only. Leave the label out.")
    return 0


def _as_table(row: Any) -> Any:
    if isinstance(row, Mapping) or len(getattr(row, "shape", ())) == 2:
        return row
    if hasattr(row, "to_dict"):  # a pandas Series
        return row.to_dict()
    if isinstance(row, list | tuple) and len(row) == 1 and isinstance(row[0], Mapping | list):
        return row
    return row[None] if isinstance(row, np.ndarray) else [row]


def _scores(values: Array) -> Any:
    return values.item() if len(values) == 1 else values.tolist()
