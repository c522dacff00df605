"""What `refit` does to a profile.

The trees stay as they were trained, so most columns keep their training shares. The ids and the
weights follow the new rows, so the shares of id columns and of the score are taken from those. An
id column is one that has many categories, or whose categories come and go.
"""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np

from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder
from gbdtlr_export.model import UNSEEN, Feature, Model
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.profiles.binnings import category_values, fullest_features
from gbdtlr_export.profiles.making import make_profile
from gbdtlr_export.profiles.profile import FEWEST_ROWS, Profile
from gbdtlr_export.profiles.samples import Sample

_MOST_ROWS, _MOST_CELLS = 40_000, 4_000_000
_FEWEST_IDS, _LEAST_LEARNED_SHARE = 100, 0.01
_GOLDEN_RATIO = (sqrt(5) - 1) / 2


class RefitSample:
    """An even sample of a stream of rows, in flat memory, however the stream is cut into runs."""

    def __init__(self, parent: Model) -> None:
        self._parent, self._profile = NarrowEncoder(parent), Profile.of(parent)
        columns = self._parent.model.schema.columns
        self._named = [at for at, column in enumerate(columns) if column.kind != "numeric"]
        self._most = int(np.clip(_MOST_CELLS // len(columns), 2 * FEWEST_ROWS, _MOST_ROWS))
        self._seen, self._kept, self._share = 0, 0, 1.0
        # Of each run: the rows' lots, the rows, their unseen values, and two weightings.
        self._runs: list[list[Array]] = []

    def add(
        self, rows: Array, values: Callable[[int], Array], repeats: Array | None, weights: Array
    ) -> None:
        """Take rows as the parent encodes them. `values` gives a column's own values.

        `repeats` is how many rows of a full log each row of a sampled one stands for.
        """
        lots = np.full(len(rows), np.inf)
        count = np.count_nonzero(weights)
        lots[weights > 0] = np.arange(self._seen, self._seen + count) * _GOLDEN_RATIO % 1
        self._seen += int(count)
        if not len(kept := np.flatnonzero(lots < self._share)):
            return
        columns = self._parent.columns
        rows = np.asarray(rows[np.ix_(kept, columns)], np.float64)
        names = np.full((len(kept), len(self._named)), None)
        for at, column in enumerate(self._named):
            if (is_new := rows[:, column] == UNSEEN).any():
                names[is_new, at] = values(columns.item(column))[kept[is_new]]
        repeats = np.ones(len(kept)) if repeats is None else repeats[kept]
        self._runs.append([lots[kept], rows, names, repeats * weights[kept], repeats])
        self._kept += len(kept)
        while self._kept > self._most:
            self._share /= 2
            self._runs = [[each[run[0] < self._share] for each in run] for run in self._runs]
            self._kept = sum(len(run[0]) for run in self._runs)

    def renewed(self, model: Model) -> Model:
        """The refitted model, with its profile."""
        old, is_enough = self._profile, self._seen >= FEWEST_ROWS
        if old is None and not is_enough:
            return model
        _, rows, names, *weightings = map(np.concatenate, zip(*self._runs, strict=True))
        # The parent had not met these rows, so what it lacked shows what the next rows will lack.
        features = fullest_features(self._parent.model)
        new = {at: f.slots(rows[:, at]) == f.size for at, f in features.items()}
        narrow = NarrowEncoder(model)
        for at, column in enumerate(self._named):
            self._recode(rows[:, column], names[:, at], column, narrow.model)
        sample = Sample(np.arange(len(rows)), rows.__getitem__, weightings, new)
        if old is None:
            return make_profile(narrow, [sample]).added_to(model)
        ids = []
        for at, feature in fullest_features(narrow.model).items():
            learned = new[at] & (feature.slots(rows[:, at]) < feature.size)
            has_many = features[at].size >= _FEWEST_IDS or learned.mean() >= _LEAST_LEARNED_SHARE
            # Once a category has left, the old shares are wrong, however few the new rows are.
            if (is_enough and has_many) or self._has_lost(features[at], narrow.model, feature):
                ids.append(at)
        fresh = make_profile(narrow, [sample], ids)
        return Profile({**old.columns, **fresh.columns}, fresh.outputs).added_to(model)

    def _has_lost(self, before: Feature, model: Model, after: Feature) -> bool:
        kept = set(category_values(model, after))
        return not kept.issuperset(category_values(self._parent.model, before))

    def _recode(self, codes: Array, names: Array, column: int, model: Model) -> None:
        """Turn the parent's codes into the model's, in place."""
        before, after = (m.schema.columns[column].vocabulary for m in (self._parent.model, model))
        if before == after:
            return
        places: dict[Any, int] = {value: at for at, value in enumerate(after)}
        is_known, is_new = codes >= 0, codes == UNSEEN
        moved = np.array([places.get(value, UNSEEN) for value in before])
        codes[is_known] = moved[codes[is_known].astype(np.intp)]
        codes[is_new] = [places.get(name, UNSEEN) for name in names[is_new]]
