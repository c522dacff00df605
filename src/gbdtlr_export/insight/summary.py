"""What a model is, and what it has learned."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.insight.explain.conjunctions import Conjunction, leaf_conjunction, tree_of
from gbdtlr_export.insight.explain.effects import TreeEffects
from gbdtlr_export.insight.explain.explanation import output_name
from gbdtlr_export.insight.explain.importance import Importance, feature_importance
from gbdtlr_export.insight.text import (
    Report,
    aligned,
    calibration_text,
    check_top,
    counted,
    percent,
    sections,
    shortened,
)
from gbdtlr_export.measures.json_data import json_ready
from gbdtlr_export.model import Model, require_model
from gbdtlr_export.model.narrowing import is_wide
from gbdtlr_export.profiles.profile import has_profile

_PROVENANCE_WIDTH = 160
_LEAVES_TRIED_PER_PLACE = 100


@dataclass(frozen=True)
class StrongLeaf:
    """A leaf that moves many rows' scores far.

    Attributes
    ----------
    effect
        How much more it adds to `output` of the raw score than its tree does on average.
    share
        The share of the training rows that reached it. None if the source did not count rows.
    """

    cross: Conjunction
    effect: float
    share: float | None
    tree: int
    leaf: int
    output: int


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Report):
    """What `summarize` found."""

    model: Model
    importance: list[Importance]
    crosses: list[StrongLeaf]

    def to_dict(self) -> dict[str, Any]:
        model = self.model
        found = {
            "id": model.id,
            "parent_id": model.parent_id,
            "link": model.link,
            "calibration": model.calibration
            and {
                "method": model.calibration.method,
                "calibrators": len(model.calibration.calibrators),
            },
            "has_profile": has_profile(model),
            "classes": model.classes,
            "outputs": model.outputs,
            **_sizes(model),
            "columns": [
                {"name": column.name, "kind": column.kind, "categories": len(column.vocabulary)}
                for column in model.schema.columns
            ],
            "tables": [
                {"columns": columns, "keys": keys, "numbers": numbers}
                for columns, keys, numbers in _tables(model)
            ],
            "metadata": model.metadata,
            "importance": self.importance,
            "crosses": [vars(each) | {"cross": each.cross.exact} for each in self.crosses],
        }
        return dict(json_ready(found))

    def __str__(self) -> str:
        return sections(
            self._facts(),
            self._columns(),
            self._tables(),
            self._importance(),
            self._leaves(),
            _pairs(_flattened(self.model.metadata)),
        )

    def _facts(self) -> str:
        model, sizes = self.model, _sizes(self.model)
        facts = [
            ("id", model.id),
            ("parent", model.parent_id or "none"),
            ("link", model.link),
            *([("calibration", calibration_text(model))] if model.calibration else []),
            ("classes", ", ".join(map(repr, model.classes or ())) or "none"),
            *((name.replace("_", " "), f"{size:,}") for name, size in sizes.items()),
            ("profile for drift", "yes" if has_profile(model) else "none"),
        ]
        return _pairs(facts)

    def _columns(self) -> str:
        if is_wide(self.model):
            columns = counted(len(self.model.schema.columns), "column")
            return f"{columns}, which `to_dict()` and --json list."
        rows = [
            (c.name, c.kind, "" if c.kind == "numeric" else f"{len(c.vocabulary):,}")
            for c in self.model.schema.columns
        ]
        return aligned(("Columns, in order", "kind", "categories"), rows, "<<")

    def _tables(self) -> str:
        rows = [
            (", ".join(columns), f"{keys:,}", ", ".join(numbers))
            for columns, keys, numbers in _tables(self.model)
        ]
        return aligned(("Keyed tables", "keys", "numbers"), rows, "<><") if rows else ""

    def _importance(self) -> str:
        used = [each for each in self.importance if each.effect > 0 or each.splits]
        rows = [(c.column, percent(c.effect), percent(c.gain), f"{c.splits:,}") for c in used]
        unused = len(self.importance) - len(used)
        note = f"\n{counted(unused, 'column')} unused" if unused else ""
        return aligned(("Feature importance", "effect", "gain", "splits"), rows) + note

    def _leaves(self) -> str:
        def written(each: StrongLeaf) -> str:
            output = f"{output_name(self.model, each.output)}: " if self.model.outputs > 1 else ""
            return output + each.cross.brief()

        rows = [
            (f"{c.effect:+.4f}", "-" if c.share is None else percent(c.share), c.tree, written(c))
            for c in self.crosses
        ]
        return aligned(("effect", "rows", "tree", "Strongest leaves"), rows, ">>><") if rows else ""


def summarize(model: Model, *, top: int = 10) -> Summary:
    """Describe a model without data: its origin, its columns and its `top` strongest leaves."""
    require_model(model)
    check_top(top)
    return Summary(model, feature_importance(model), _strongest_leaves(model, top))


def _strongest_leaves(model: Model, top: int) -> list[StrongLeaf]:
    """The source trees' leaves that add most to the variance of the scores, each path once."""
    forest, trees = model.forest, TreeEffects(model)
    cover, effects = trees.cover, trees.of_leaves
    strengths = (cover * (effects**2).sum(axis=1))[: model.source_leaves]
    found: dict[frozenset[str], StrongLeaf] = {}
    for leaf in np.argsort(-strengths, kind="stable")[: top * _LEAVES_TRIED_PER_PLACE].tolist():
        if len(found) == top or strengths[leaf] == 0:
            break
        (effect,) = model.regression.widened(effects[leaf : leaf + 1], slice(leaf, leaf + 1))
        path, output = leaf_conjunction(model, leaf), int(np.abs(effect).argmax())
        tree = tree_of(forest, leaf)
        strong = StrongLeaf(
            path,
            effect.item(output),
            cover.item(leaf) if trees.counts_rows[tree] else None,
            tree,
            forest.leaf_ids.item(leaf),
            output,
        )
        found.setdefault(frozenset(each.brief() for each in path.conditions), strong)
    return list(found.values())


def _tables(model: Model) -> Iterator[tuple[list[str], int, list[str]]]:
    for table in model.tables:
        yield [model.feature_names[at] for at in table.columns], table.size, list(table.names)


def _sizes(model: Model) -> dict[str, int]:
    regression = model.regression
    weights = [regression.weights, *([regression.boosted.values] if regression.boosted else [])]
    return {
        "trees": model.source_trees,
        "leaves": model.source_leaves,
        "weights": sum(each.size for each in weights),
        "nonzero_weights": sum(int(np.count_nonzero(each)) for each in weights),
    }


def _pairs(facts: Iterable[tuple[str, str]]) -> str:
    return aligned((), [(name, shortened(text, _PROVENANCE_WIDTH)) for name, text in facts], "<<")


def _flattened(metadata: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in metadata.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, float):
            yield prefix + key, f"{value:.6g}"
        else:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text
