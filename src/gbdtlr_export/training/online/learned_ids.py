"""A model's ids as a stream of rows changes them, and the model that they come to.

Trees and tables go on reading rows as the first model does, since no route may change. Only the
places of the id terms' weights come from the rosters.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from gbdtlr_export.model import Column, Feature, KeyedTable, Model, Part, Regression
from gbdtlr_export.model.arrays import Array, joined
from gbdtlr_export.training.online.id_hashes import MISSING_ID, hashes_of, key_hashes, new_hashes
from gbdtlr_export.training.online.id_terms import pinned_ids
from gbdtlr_export.training.online.memory import Memory
from gbdtlr_export.training.online.renumbering import renumbered_forest, renumbered_table, resized
from gbdtlr_export.training.online.roster import NO_ID, WAITING_ROOM, Roster
from gbdtlr_export.training.online.term_sums import TermSums

DEFAULT_MAX_IDS = 100_000
_MOST_WEIGHTS_A_TERM = 2_000_000


@dataclass
class _Final:
    """The last model's columns and, by column, their sources, slots' hashes and tables' keys."""

    columns: list[Column]
    sources: dict[int, Array] = field(default_factory=dict)
    hashes: dict[int, Array] = field(default_factory=dict)
    keys: dict[int, Array] = field(default_factory=dict)

    def table(self, first: KeyedTable, column: int) -> KeyedTable:
        if column not in self.keys:
            return renumbered_table(first, self.sources)
        parts = tuple(replace(p, feature=resized(p.feature, self.sources)) for p in first.parts)
        numbers = first.numbers[self.sources[column][:-1] if column in self.sources else ...]
        return KeyedTable(parts, self.keys[column], numbers, first.names)


class LearnedIds:
    """The rosters of a model's `learning` terms.

    Attributes
    ----------
    weight_count
        How many places for weights are in use: the model's own, then those of new ids.
    """

    def __init__(self, model: Model, learning: list[int], memory: Memory, cap: int | None) -> None:
        self._model, self._learning = model, learning
        self._terms = {at: model.regression.category_terms[at] for at in learning}
        self.weight_count = len(model.regression.weights)
        # By column, the hash and the value of each of the first model's slots.
        self._known: dict[int, Array] = {}
        self._values: dict[int, Array] = {}
        self._rosters: dict[int, Roster] = {}
        self._places: dict[int, Array] = {}
        pinned = pinned_ids(model, learning) if learning else {}
        usual = min(DEFAULT_MAX_IDS, _MOST_WEIGHTS_A_TERM // model.outputs)
        for at in sorted(learning, key=lambda at: self._terms[at].column):
            term = self._terms[at]
            hashes = self._first_hashes(term)
            self._known[term.column] = np.append(hashes, np.array([NO_ID, MISSING_ID], np.uint64))
            places = model.regression.term_rows[at] + np.arange(term.size)
            most = cap or max(usual, int(np.count_nonzero(~pinned[at])))
            roster = self._rosters[at] = Roster(hashes, memory.uses[places], pinned[at], most)
            roster.waiting = memory.waiting[learning.index(at)]
            self._places[at] = np.pad(places, (0, len(roster.hashes) - term.size))

    def place(
        self, rows: Array, raw: Callable[[int], Array], counted: Array, places: Array
    ) -> Array:
        """Sight the ids of extended rows, and put their places in those of a `Regression.design`.

        `raw` gives a column's own values. Returns (rows, learning terms): the entry, among all the
        waiting rooms', that the row's id took or left, or -1.
        """
        model, found = self._model, dict[int, Array]()
        entries = np.empty((len(rows), len(self._learning)), np.int64)
        for at, roster in self._rosters.items():
            term, number = self._terms[at], self._learning.index(at)
            slots = term.slots(rows[:, term.column])
            if (table := self._table(term)) is None:
                hashes, names = self._column_hashes(term, slots, rows, raw)
                found[term.column], hashes = hashes, hashes * (hashes != MISSING_ID)
            else:
                parts = [
                    found[part.feature.column]
                    if part.feature.rule == "vocabulary"
                    else _digit_hashes(part)[part.digits(rows[:, part.feature.column])]
                    for part in table.parts
                ]
                hashes, names = key_hashes(parts), np.column_stack(parts)
            held, entry = roster.sight(hashes, counted, names)
            own = self._places[at]
            fresh = np.unique(held[(held >= 0) & (own[held] == 0)])
            own[fresh] = self.weight_count + np.arange(len(fresh))
            self.weight_count += len(fresh)
            pooled = model.regression.term_rows[at] + np.maximum(slots, term.size)
            places[:, 1 + model.forest.tree_count + at] = np.where(held < 0, pooled, own[held])
            entries[:, number] = np.where(entry < 0, -1, number * WAITING_ROOM + entry)
        return entries

    def final_model(self, weights: Array, squares: Array, memory: Memory, sums: TermSums) -> Model:
        """The model with today's ids, from what was learned at each place."""
        model, final = self._model, _Final(list(self._model.schema.columns))
        terms, rows = list(model.regression.category_terms), model.regression.term_rows
        taken = [np.arange(rows[at], rows[at + 1]) for at in range(len(terms))]
        uses = np.zeros(len(weights))
        for at, roster in self._rosters.items():
            terms[at], slots = self._settle(terms[at], roster, final)
            taken[at] = np.append(self._places[at][slots], taken[at][-2:])
            uses[taken[at][:-2]] = roster.uses[slots]
        for at, term in enumerate(terms):
            terms[at] = resized(term, final.sources)
            if terms[at] is not term and at not in self._rosters:
                taken[at] = taken[at][final.sources[term.column]]
        forest, leaves = renumbered_forest(model.forest, final.sources)
        order = joined([[0], 1 + leaves, *taken, np.arange(rows[len(terms)], rows[-1])])
        numbers = model.regression.numeric_terms
        regression = Regression(weights[order], tuple(terms), numbers, squares[order])
        learned = memory.sections(order, uses) | sums.sections(order, regression)
        return replace(
            model,
            schema=replace(model.schema, columns=tuple(final.columns)),
            tables=tuple(map(final.table, model.tables, model.table_columns.tolist())),
            forest=forest,
            regression=regression,
            sections={**model.sections, **learned},
        )

    def _settle(self, term: Feature, roster: Roster, final: _Final) -> tuple[Feature, Array]:
        """Enter a term's ids in `final`. Returns the term, and its ids' slots in the roster."""
        (old, new), names, column = roster.members(), list(roster.names.values()), term.column
        slots = np.append(old, new)
        if term.rule == "intervals":
            spans = np.vstack((term.intervals[old], np.repeat(names, 2).reshape(-1, 2) + 0.0))
            order = np.argsort(spans[:, 0])
            return Feature.of_intervals(column, spans[order], term.missing), slots[order]
        if (table := self._table(term)) is None:
            known = map(final.columns[column].vocabulary.__getitem__, old.tolist())
            final.columns[column] = replace(final.columns[column], vocabulary=(*known, *names))
            final.hashes[column] = np.append(roster.hashes[slots], self._known[column][-2:])
        else:
            digits = self._final_keys(table, old, names, final.hashes)
            stays = digits.min(axis=1) >= 0  # A key leaves with any of its ids.
            slots, old, final.keys[column] = slots[stays], old[stays[: len(old)]], digits[stays]
        if not len(slots) == len(old) == term.size:
            unseen = np.full(len(slots) - len(old) + 1, term.size)
            final.sources[column] = np.concatenate((old, unseen, [term.size + 1]))
        return term, slots

    def _table(self, term: Feature) -> KeyedTable | None:
        if term.column < len(self._model.schema.columns):
            return None
        return self._model.tables[self._model.derivation(term.column)[0]]

    def _first_hashes(self, term: Feature) -> Array:
        if (table := self._table(term)) is not None:
            parts = zip(table.parts, table.keys.T, strict=True)
            return key_hashes([self._part_hashes(part, self._known)[at] for part, at in parts])
        if term.rule == "intervals":
            return hashes_of(term.intervals[:, 0])
        column = self._model.schema.columns[term.column]
        kind = object if column.kind == "string" else np.int64
        values = self._values[term.column] = np.array(
            [*column.vocabulary, *[column.stand_in] * 2], kind
        )
        return hashes_of(values[:-2])

    def _column_hashes(
        self, term: Feature, slots: Array, rows: Array, raw: Callable[[int], Array]
    ) -> tuple[Array, Array]:
        """Each row's hash and value. Most ids are the first model's, and need not be read again."""
        hashes, is_new = self._known[term.column][slots], slots == term.size
        if term.rule == "intervals":
            values = rows[:, term.column]
        elif is_new.any():
            values = raw(term.column)
        else:
            return hashes, self._values[term.column][slots]
        hashes[is_new] = new_hashes(values[is_new])
        return hashes, values

    def _final_keys(
        self, table: KeyedTable, old: Array, names: list[list[int]], hashes: dict[int, Array]
    ) -> Array:
        """The old keys that stayed and the new ones, in final digits; -1 for an id that left."""
        new, digits = np.array(names, np.uint64).reshape(-1, len(table.parts)), []
        for at, part in enumerate(table.parts):
            wanted = np.append(
                self._part_hashes(part, self._known)[table.keys[old, at]], new[:, at]
            )
            final = self._part_hashes(part, hashes)
            order = np.argsort(final)
            nearest = order[np.searchsorted(final[order], wanted).clip(max=len(final) - 1)]
            digits.append(np.where(final[nearest] == wanted, nearest, -1))
        return np.column_stack(digits)

    @staticmethod
    def _part_hashes(part: Part, by_column: dict[int, Array]) -> Array:
        """The hash of each of a part's digits."""
        is_ids = part.feature.rule == "vocabulary"
        return by_column[part.feature.column] if is_ids else _digit_hashes(part)


def _digit_hashes(part: Part) -> Array:
    return hashes_of(np.arange(part.size))
