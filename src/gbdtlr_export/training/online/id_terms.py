"""Which of a model's category terms learn new ids, and which ids may never leave them.

Here an *id* is any category of a column, or any key of a table that crosses several columns.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from gbdtlr_export.model import Feature, KeyedTable, Model, Part, table_columns
from gbdtlr_export.model.arrays import Array, grouped
from gbdtlr_export.model.bins import LeftSlots, category_bins
from gbdtlr_export.training.data.rare_categories import not_text


def with_id_terms(model: Model, constrained: Collection[str]) -> tuple[Model, list[int]]:
    """A model that scores the same, and which of its category terms are to learn ids.

    There is one for each categorical column, and for each cross that the regression weighs.
    """
    terms, tables = list(model.regression.category_terms), list(model.tables)
    width, names = len(model.schema.columns), model.feature_names
    wanted = {
        at: Feature.of_vocabulary(at, len(column.vocabulary))
        for at, column in enumerate(model.schema.columns)
        if column.kind != "numeric"
    }
    for feature in model.features:
        holds_ids = feature.rule == "intervals" and not feature.are_ranges
        if holds_ids and names[feature.column] not in constrained:
            wanted[feature.column] = Feature.of_intervals(feature.column, (), feature.missing)
    weighed = [model.derivation(term.column)[0] for term in terms if term.column >= width]
    crosses = [at for at in weighed if len(tables[at].columns) > 1]
    crosses = [at for at in crosses if all(names[c] not in constrained for c in tables[at].columns)]
    growing = {_cross(tables[at]): at for at in reversed(crosses) if _can_grow(tables[at])}
    for at in crosses:
        if growing.setdefault(_cross(tables[at]), len(tables)) == len(tables):
            tables.append(_empty_twin(tables[at]))
    starts = table_columns(width, tables).tolist()
    for at in growing.values():
        wanted[starts[at]] = Feature.of_vocabulary(starts[at], tables[at].size)

    read = {term.column for term in terms}
    added = [feature for column, feature in wanted.items() if column not in read]
    end = model.regression.term_rows[len(terms)]

    def widened(rows: Array) -> Array:
        return np.insert(rows, [end] * sum(term.size + 2 for term in added), 0, axis=0)

    squares = model.regression.gradient_squares
    regression = replace(
        model.regression,
        weights=widened(model.regression.weights),
        category_terms=(*terms, *added),
        gradient_squares=None if squares is None else widened(squares),
    )
    columns = [term.column for term in regression.category_terms]
    learning = sorted(map(columns.index, wanted))
    return replace(model, regression=regression, tables=tuple(tables)), learning


def pinned_ids(model: Model, learning: Collection[int]) -> dict[int, Array]:
    """For each learning term, the ids that something other than its weights tells from unseen."""
    forest, terms = model.forest, model.regression.category_terms
    pinned = {terms[at].column: np.zeros(terms[at].size, bool) for at in learning}
    by_feature = grouped(forest.feature, len(forest.features))
    for feature, splits in zip(forest.features, by_feature, strict=True):
        if feature.rule == "vocabulary" and feature.column in pinned:
            bins = category_bins(feature, LeftSlots.of(forest, feature, splits))
            pinned[feature.column] |= bins[:-2] != 0
    for at, term in enumerate(terms):
        if term.rule == "intervals" and at in learning:
            pinned[term.column] |= term.intervals[:, 0] < term.intervals[:, 1]
        elif term.rule == "vocabulary" and at not in learning and term.column in pinned:
            pinned[term.column][:] = True
    for table, column in zip(model.tables, model.table_columns.tolist(), strict=False):
        keys = table.keys
        if column in pinned:
            numbers = table.numbers.view(np.int64)  # so that NaN equals NaN
            pinned[column] |= (numbers[:-1] != numbers[-1]).any(axis=1)
            keys = keys[pinned[column]]
        for part, digits in zip(table.parts, keys.T, strict=True):
            if part.feature.rule == "vocabulary":
                is_held = np.isin(part.slot_digits, digits)
                found = np.where(is_held, part.slot_digits, -1)
                pinned[part.feature.column] |= found[:-2] != found[-2]
    for at, raw in enumerate(model.schema.columns):
        # Were one of these to leave, it would become the stand-in for a missing value.
        if raw.kind == "integer":
            pinned[at] |= np.array(raw.vocabulary, np.int64) < int(raw.stand_in)
        elif raw.kind == "string":
            shorter = ["?" * length for length in range(len(str(raw.stand_in)))]
            pinned[at][list(map(raw.vocabulary.index, shorter))] = True
            pinned[at][not_text(raw)] = True
    return {at: pinned[terms[at].column] for at in learning}


def has_plain_digits(table: KeyedTable, at: int) -> bool:
    """Whether part `at` can give a new id a digit of its own, and still match it to no key."""
    part = table.parts[at]
    return part.groups is None and not (table.keys[:, at] == part.feature.size).any()


def _can_grow(table: KeyedTable) -> bool:
    ids = [at for at, part in enumerate(table.parts) if part.feature.rule == "vocabulary"]
    return all(has_plain_digits(table, at) for at in ids)


def _cross(table: KeyedTable) -> tuple[Any, ...]:
    return tuple(part.reading for part in _empty_twin(table).parts)


def _empty_twin(table: KeyedTable) -> KeyedTable:
    """A table for the weights of new keys, where the table itself pools some ids with new ones."""
    parts = [Part(p.feature) if p.feature.rule == "vocabulary" else p for p in table.parts]
    return KeyedTable(tuple(parts), np.empty((0, len(parts)), np.int64), np.empty((1, 0)))
