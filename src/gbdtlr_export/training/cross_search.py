"""Finding crosses by forward selection on held-out rows.

A round measures its candidates against the regression, takes the best few, and fits the regression
again with them. The first round tries pairs of columns; later ones add a column to what was taken.

Runners-up mostly say what the winners do, but with other noise. Where crosses gain much, adding
them all at once can gain more, though none would alone.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from gbdtlr_export.training.data.crosses import Cross, KeyBudget
from gbdtlr_export.training.data.folds import Fold
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.default_regression import TunedTerms, tune_terms
from gbdtlr_export.training.linear.cross_gains import CrossGains
from gbdtlr_export.training.linear.stacking import HeldOut
from gbdtlr_export.training.linear.terms import Terms

log = logging.getLogger(__name__)

_MOST_WINNERS, _MOST_CROSSES = 16, 40
_MOST_COLUMNS_IN_A_CROSS = 4
_MOST_COLUMNS_TRIED = 32
_ROUNDS, _TAKEN_IN_A_ROUND, _SHORTLIST = 4, 6, 24
_LEAST_Z = 2.5
_LEAST_GAIN = 0.0005  # as a share of the loss, since every cross costs a look-up
_LARGE_GAIN = 0.02
_GAIN_KEPT_IN_POOLING = 0.95
_FEWEST_NEW_KEYS = 1.01  # times as many as a cross of some of the same columns has

_Columns = tuple[int, ...]


class CrossSearch:
    """`plain` is the regression without crosses on these `folds`, which were cut from `rows`."""

    def __init__(self, terms: Terms, plain: TunedTerms, folds: Sequence[Fold], rows: Rows) -> None:
        self._terms, self._plain, self._folds = terms, plain, folds
        self._features = {feature.column: feature for feature in terms.categories}
        self._gains, self._budget = CrossGains(terms.categories, folds), KeyBudget(rows)
        self._gains.start_from(plain.train_scores, plain.penalty.scores)

    def with_named(self, crosses: Sequence[Cross]) -> TunedTerms:
        """The regression with all of these crosses, each pooled as far as suits it."""
        taken: list[Cross] = []
        for cross in crosses:
            taken.append(self._pooled(cross.columns, taken))
        return tune_terms(self._terms, self._folds, tuple(taken))

    def proposals(self) -> Iterator[TunedTerms]:
        """Regressions with the crosses that pay there, if any, and then perhaps with runners-up."""
        columns, best, held_out = self._strongest_columns(), self._plain, HeldOut(self._folds)
        candidates: list[_Columns] = list(combinations(columns, 2))
        log.info("Looking for crosses among %d columns", len(columns))
        runners_up: list[_Columns] = []
        for _ in range(_ROUNDS):
            added, near_misses = self._choose(candidates, best.crosses)
            runners_up += near_misses
            if not added:
                break
            tried = tune_terms(self._terms, self._folds, best.crosses + added)
            before, after = (held_out.loss(each.penalty.scores) for each in (best, tried))
            if after > before * (1 - _LEAST_GAIN):
                break
            best = tried
            self._gains.start_from(best.train_scores, best.penalty.scores)
            longer = {tuple(sorted({*cross.columns, at})) for cross in added for at in columns}
            fresh = longer.union(near_misses).difference(cross.columns for cross in best.crosses)
            candidates = sorted(each for each in fresh if len(each) <= _MOST_COLUMNS_IN_A_CROSS)
        if not best.crosses:
            return
        yield best
        before, after = (held_out.loss(each.penalty.scores) for each in (self._plain, best))
        if after < before * (1 - _LARGE_GAIN):
            wider = self._widened(best.crosses, runners_up)
            if len(wider) > len(best.crosses):
                yield tune_terms(self._terms, self._folds, wider)

    def _widened(self, winners: tuple[Cross, ...], others: list[_Columns]) -> tuple[Cross, ...]:
        taken = list(winners)
        for columns in others:
            if len(taken) < _MOST_CROSSES and self._is_new(columns, taken):
                cross = self._budget.fitted(self._whole(columns), taken)
                taken += [cross] if self._budget.key_count(cross) else []
        return tuple(taken)

    def _choose(
        self, candidates: list[_Columns], earlier: tuple[Cross, ...]
    ) -> tuple[tuple[Cross, ...], list[_Columns]]:
        """The crosses to add, best first, and other candidates that showed promise."""
        taken, shortlist = list(earlier), self._ranked(candidates, _LEAST_Z)[:_SHORTLIST]
        shortlist = promising = [each for each in shortlist if self._is_new(each, earlier)]
        while len(taken) < min(len(earlier) + _TAKEN_IN_A_ROUND, _MOST_WINNERS):
            # The best of m candidates reaches sqrt(2 ln m) by chance. Each find lowers the bar.
            by_chance = np.sqrt(2 * np.log(max(len(candidates) / (len(taken) + 1), 1)))
            if not (shortlist := self._ranked(shortlist, max(by_chance, _LEAST_Z))):
                break
            cross = self._pooled(shortlist.pop(0), taken)
            if (gain := self._gains.of(cross)).share >= _LEAST_GAIN:
                taken.append(cross)
                self._gains.take(cross, gain.scale)
        return tuple(taken[len(earlier) :]), promising

    def _ranked(self, candidates: list[_Columns], least_z: float) -> list[_Columns]:
        """Those whose gain is large enough and sure enough, best first."""
        shares = {}
        for columns in candidates:
            gain = self._gains.of(self._whole(columns))
            if gain.z >= least_z and gain.share >= _LEAST_GAIN:
                shares[columns] = gain.share
        return sorted(shares, key=shares.__getitem__, reverse=True)

    def _is_new(self, columns: _Columns, taken: Sequence[Cross]) -> bool:
        """False for the likes of user x item x city, where the user decides the city."""

        def key_count(*parts: _Columns) -> int:
            return self._budget.key_count(self._whole(tuple(sorted(set().union(*parts)))))

        own = key_count(columns)
        for other in [*((at,) for at in columns), *(cross.columns for cross in taken)]:
            if set(other) <= set(columns):
                if own < _FEWEST_NEW_KEYS * key_count(other):
                    return False
            elif own == key_count(other) == key_count(columns, other):  # the same by other names
                return False
        return True

    def _pooled(self, columns: _Columns, taken: Sequence[Cross]) -> Cross:
        """The cross without its rarest keys, as far as the cap demands or little is lost."""
        cross = self._budget.fitted(self._whole(columns), taken)
        wanted = _GAIN_KEPT_IN_POOLING * self._gains.of(cross).share
        if not wanted:
            return replace(cross, fewest_uses=max(cross.fewest_uses, 2))
        while True:
            smaller = replace(cross, fewest_uses=2 * cross.fewest_uses)
            if self._gains.of(smaller).share < wanted:
                return cross
            cross = smaller

    def _whole(self, columns: _Columns) -> Cross:
        return Cross(tuple(self._features[at] for at in columns), fewest_uses=1)

    def _strongest_columns(self) -> list[int]:
        """Of a table with too many for all pairs, those that move the regression's scores most."""
        strengths = self._plain.category_strengths
        ranked = sorted(self._features, key=lambda at: -strengths[at])
        return sorted(ranked[:_MOST_COLUMNS_TRIED])
