"""Fitting a layout of leaves, and original columns, to a regression's columns."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model import NumericTerm
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.adoption import layouts
from gbdtlr_export.training.adoption.indicators import category_terms, indicators_in
from gbdtlr_export.training.adoption.layouts import GIVE_ENCODER, Layout
from gbdtlr_export.training.linear.design import NO_COLUMN, Design, check_logistic, coefficients_of
from gbdtlr_export.training.linear.terms import Terms
from gbdtlr_export.training.trees.fitted_trees import Trees

Numbers = dict[int, int]
"""For each of the regression's columns that is an original one, its place in the schema."""

PLACE_NUMBERS = (
    "If original columns stand beside the leaves, say where with numeric='before' or 'after', and "
    "which with `numeric_columns`, or give the regression's `feature_names`."
)
# The training range is not known, so values are clipped only where sums might overflow.
_FURTHEST = float(np.finfo(np.float32).max)
_WIDEST_SWING = 10  # in log-odds; on real tables an unscaled column's is mostly below 1


class Candidate(NamedTuple):
    """One account of every column of the regression."""

    description: str
    design: Design


class Parts:
    """Fitted trees and a fitted regression, not yet knowing which column is which."""

    def __init__(self, trees: Trees, linear: Any, names: Iterable[str] | None = None) -> None:
        check_logistic(linear)
        self._trees, self._schema = trees, trees.source.schema
        self.leaves, self._coefficients = trees.index.pairs(), coefficients_of(linear)
        self._width = self._coefficients.shape[1]
        own_names = getattr(linear, "feature_names_in_", ())
        self._names = list(map(str, own_names if names is None else names))
        if names is not None and len(self._names) != self._width:
            raise InputError(
                f"There are {len(self._names):,} feature names, but the regression has "
                f"{self._width:,} columns. Give a name for each, in order."
            )
        self._indicators = indicators_in(self._names, self._schema)
        self.best_tree_count = trees.source.best_tree_count
        # What a RandomTreesEmbedding's own `transform` uses.
        self.own_encoder = getattr(trees.estimator, "one_hot_encoder_", None)

    def numbers(self, side: str | None, listed: Sequence[str | int] | None) -> Numbers:
        """The original columns where the caller says that they stand, or else by their names."""
        schema = self._schema
        numeric = {schema.names[at]: at for at in schema.positions("numeric")}
        # LightGBM records "my column" as "my_column".
        found = (numeric.get(name, numeric.get(name.replace(" ", "_"))) for name in self._names)
        named = {column: at for column, at in enumerate(found) if at is not None and schema.named}
        if side is None and listed is None:
            return named
        if side not in ("before", "after"):
            raise InputError(
                f"numeric is {side!r}. Say whether they are 'before' or 'after' the leaves."
            )
        keys: dict[Any, int] = {at: at for at in numeric.values()} | numeric
        if unknown := set(() if listed is None else listed) - keys.keys():
            raise InputError(
                f"`numeric_columns` lists {unknown.pop()!r}, which is no numeric column of the "
                "trees."
            )
        chosen = [keys[key] for key in (numeric if listed is None else listed)]
        placed = dict(enumerate(chosen, 0 if side == "before" else self._width - len(chosen)))
        if strays := named.items() - placed.items():
            raise InputError(
                f"The regression's feature names put {self._names[min(strays)[0]]!r} elsewhere "
                "than `numeric` and `numeric_columns` do. Leave both out."
            )
        return placed

    def numbers_in_names(self, numbers: Numbers) -> list[tuple[int, int]]:
        places = self._leaf_columns(numbers) if self._names else ()
        return layouts.numbers_in([self._names[at] for at in places])

    def _leaf_columns(self, numbers: Numbers) -> Array:
        return np.setdiff1d(np.arange(self._width), [*numbers, *self._indicators])

    def stride(self, numbers: Numbers) -> int:
        """The columns of each tree, if all have as many."""
        return len(self._leaf_columns(numbers)) // self._trees.forest.tree_count

    def common_layouts(self, numbers: Numbers) -> list[Layout]:
        """Every layout worth trying when none is declared."""
        found = []
        with suppress(InputError):
            found += layouts.every_reading(self.numbers_in_names(numbers))
        for shift in (0, -1, 1):
            with suppress(InputError):
                found.append(layouts.strided(self.leaves, self.stride(numbers), shift))
        return [*found, layouts.by_id(self.leaves)]

    def fitting(self, tried: Iterable[Layout], numbers: Numbers) -> list[Candidate]:
        """The candidates that the regression's shape and weights do not rule out."""
        found = []
        for layout in tried:
            with suppress(InputError):
                found.append(self.fit(layout, numbers))
        return found

    def fit(self, layout: Layout, numbers: Numbers) -> Candidate:
        """The candidate, or an error that says why this layout cannot be the regression's."""
        slots, places = self._leaf_columns(numbers), layout.places
        originals = len(numbers) + len(self._indicators)
        if not layout.width == len(slots) == self._width - originals:
            raise InputError(
                f"The regression has {self._width:,} columns, but the leaves take {layout.width:,} "
                f"and original columns {originals:,}. {PLACE_NUMBERS} {GIVE_ENCODER}"
            )
        if strays := places.keys() - set(self.leaves):
            tree, leaf = min(strays)
            raise InputError(
                f"The regression has a column for leaf {leaf} of tree {tree}, which these trees "
                "lack. Pass the trees that it was trained on, with trees numbered from 0."
            )
        if self._coefficients[:, np.delete(slots, list(places.values()))].any():
            raise InputError(
                f"The regression weighs columns at which these trees have no leaf. {GIVE_ENCODER}"
            )
        columns = [slots[places[leaf]] if leaf in places else NO_COLUMN for leaf in self.leaves]
        categories, their_columns = category_terms(self._indicators, self._schema)
        columns += their_columns
        for column in numbers:
            columns += [column, NO_COLUMN]
        slopes = tuple(NumericTerm(at, -_FURTHEST, _FURTHEST) for at in numbers.values())
        terms = Terms(categories=categories, numbers=slopes)
        forest, with_bias = self._trees.forest, np.array([NO_COLUMN, *columns])
        tables = self._trees.source.tables
        design = Design(self._schema, forest, terms, with_bias, self._width, tables)
        where = f", and numeric columns from column {min(numbers)}" if numbers else ""
        return Candidate(layout.description + where, design)

    def seemingly_scaled(self, numbers: Numbers) -> list[str]:
        """The original columns whose slopes are absurd for the range in which the trees split."""
        forest, found = self._trees.forest, []
        read = np.array([-1 if f.is_categorical else f.column for f in forest.features], int)
        is_number = np.abs(forest.threshold) < _FURTHEST  # other splits only test for missing
        for column, at in numbers.items():
            cuts = forest.threshold[is_number & (read[forest.feature] == at)]
            slope = np.abs(self._coefficients[:, column]).max()
            if len(cuts) and slope * np.ptp(cuts) > _WIDEST_SWING:
                found.append(self._schema.names[at])
        return found

    def is_shown_by_gaps(self, candidate: Candidate) -> bool:
        """Whether some columns weigh zero, and they are just those that the candidate leaves empty.

        That happens when a tree has fewer leaves than columns.
        """
        is_used = np.isin(np.arange(self._width), candidate.design.columns)
        return not is_used.all() and np.array_equal(is_used, self._coefficients.any(axis=0))

    def distinct(self, candidates: list[Candidate]) -> list[Candidate]:
        """The first of each set of candidates that make the same model."""
        found: dict[bytes, Candidate] = {}
        for candidate in candidates:
            found.setdefault(candidate.design.weights(self._coefficients).tobytes(), candidate)
        return list(found.values())
