"""What repeated rows and sample weights say about the observations behind a table.

Cross-validation is honest only if the held-out rows are independent of the others. Three kinds of
table have rows with identical features, and each needs its own treatment:

- *Copies*: a log loaded twice, a join that fans out, over-sampled positives. They are dropped.
- *Natural repeats*: separate impressions that look alike, as when columns have few values. They
  are independent, and are left alone.
- *A rolled-up log*: a row for each combination of features and label, with a count as its weight.
  The counts are divided among the folds, as the impressions would have been.

The labels tell them apart. Call the rows with identical features a *cell*. Separate impressions
in a cell often differ in their labels, and copies never do. A rolled-up log has a row for each
label, so its cells are more evenly mixed than chance would make them.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy.special import bdtrc
from scipy.stats import fisher_exact

from gbdtlr_export.lazy import lazy
from gbdtlr_export.measures.metrics import ratio
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.rows import Rows

log = logging.getLogger(__name__)

# Bounds on `_Cells.mixing`, which is near 1 for independent rows and 0 for copies.
_COPIES_MIX_BELOW, _INDEPENDENT_ROWS_MIX_ABOVE = 0.25, 0.6
_HARMLESS_SHARE_OF_COPIES = 0.02
_FEWEST_COPIES = 1.4  # a mean below this is within the error of its estimate
_MOST_COPIES = 20  # a mean above this is a table of few distinct rows, not a faulty join
_SMALL_CELL, _CELLS_TO_COMPARE = 3, (40, 160)
_ROWS_FOR_A_DIVISOR = 30  # so many counts have no common divisor by chance


def resolve_repeats(rows: Rows) -> Rows:
    """The rows without copies, and with the `counts` or `groups` that keep folds independent."""
    cells = _Cells(rows, _cell_numbers(rows))
    if cells.count == len(rows):
        return rows
    kept = _originals(cells)
    if not kept.all():
        log.info("Leaving out %s rows that are copies of others", f"{(~kept).sum():,}")
        cells = _Cells(rows.take(kept), _renumbered(cells.of_row[kept]))
    rows, together = cells.rows, cells.may_be_copies(_INDEPENDENT_ROWS_MIX_ABOVE)
    if rows.weights is not None:
        counts, is_rolled_up = _as_counts(rows.weights, rows.labels), cells.are_evenly_mixed()
        looks_counted = counts is not None and (is_rolled_up or cells.grow_with_traffic(counts))
        if counts is not None and looks_counted and cells.mixing(counts) >= _COPIES_MIX_BELOW:
            log.info("Reading the weights as counts of %s observations", f"{counts.sum():,}")
            return replace(rows, counts=counts)
        together = together | is_rolled_up
    if rows.groups is None and together.any():
        alone = cells.count + np.arange(len(rows))
        return replace(rows, groups=np.where(together[cells.of_row], cells.of_row, alone))
    return rows


class _Cells:
    """Rows, and the number of each one's cell."""

    def __init__(self, rows: Rows, of_row: Array) -> None:
        self.rows, self.of_row, self.count = rows, of_row, int(of_row.max()) + 1

    @lazy
    def sizes(self) -> Array:
        return np.bincount(self.of_row)

    @lazy
    def class_sets(self) -> Array:
        """A number for each row, equal for the rows of one class in one cell."""
        return _renumbered(self.of_row * len(self.rows.classes) + self.rows.labels)

    @lazy
    def is_mixed(self) -> Array:
        """Whether each cell holds more than one class."""
        return np.bincount(self.of_row[_firsts(self.class_sets)]) > 1

    @lazy
    def is_rare(self) -> Array:
        """Whether each row is of a class other than the commonest: a click, in a click log."""
        firsts, labels = _firsts(self.class_sets), self.rows.labels
        weights = None if self.rows.weights is None else self.rows.weights[firsts]
        return np.asarray(labels != np.bincount(labels[firsts], weights).argmax())

    @lazy
    def weights_vary(self) -> bool:
        """Whether rows that are otherwise identical often differ in weight, as counts would."""
        weights, sets = self.rows.weights, self.class_sets
        if weights is None:
            return False
        firsts = _firsts(sets)
        return bool((weights != weights[firsts][sets]).sum() > (len(sets) - len(firsts)) / 4)

    @lazy
    def is_unlikely_to_recur(self) -> Array:
        """Whether a cell's values would seldom meet again, were the columns drawn independently."""
        firsts, log_expected = _firsts(self.of_row), np.full(self.count, np.log(self.count))
        for column in self.rows.values.T:
            values, inverse, uses = np.unique(
                column[firsts], return_inverse=True, return_counts=True
            )
            # A fraction that only one cell has is a measurement, which does not recur.
            is_measured = (uses == 1) & (np.floor(values) < values)
            log_expected += np.log(np.where(is_measured, 0.01, uses) / self.count)[inverse]
        return np.asarray(log_expected < np.log(0.5))

    def mixing(self, counts: Array, among: Array | bool = True) -> float:
        """How many cells with a rare class are mixed, over how many would be by chance.

        Each row stands for `counts` observations. Cells of one observation say nothing.
        """
        sizes = np.bincount(self.of_row, counts)
        chosen = among & (sizes > 1) & (np.bincount(self.of_row, self.is_rare) > 0)
        rates = np.bincount(self.rows.labels, counts) / counts.sum()
        all_common = rates[self.rows.labels[~self.is_rare][0]] ** sizes[chosen]
        unmixed = sum(rate ** sizes[chosen] for rate in rates)
        expected = ((1 - unmixed) / (1 - all_common)).sum()
        return float(self.is_mixed[chosen].sum() / expected) if expected else 0.0

    def may_be_copies(self, mixing_below: float) -> Array:
        """Which cells' repeats neither the features nor the labels explain as chance."""
        nothing = np.zeros(self.count, bool)
        common_cells = len(np.unique(self.of_row[~self.is_rare]))
        if (~self.is_rare).sum() > _MOST_COPIES * common_cells:
            return nothing
        suspects = self.is_unlikely_to_recur
        rare_sets = self.class_sets[self.is_rare & suspects[self.of_row]]
        repeats = len(rare_sets) - len(np.unique(rare_sets))
        if repeats <= _HARMLESS_SHARE_OF_COPIES * self.is_rare.sum():
            return nothing
        mixing = self.mixing(np.ones(len(self.rows)), suspects)
        return suspects if mixing < mixing_below else nothing

    def are_evenly_mixed(self) -> bool:
        """Whether the classes have about as many rows as each other in every cell.

        A log rolled up by day has several rows of each class in a cell, but hardly ever more
        of a rare class than of the commonest. Independent rows often do.
        """
        if self.class_sets.max() + 1 == len(self.rows):
            return bool(self.is_mixed.any())
        if not self.weights_vary:
            return False
        labels, classes = (
            self.rows.labels,
            np.argsort(-np.bincount(self.rows.labels, self.rows.weights)),
        )
        common, rare = (np.bincount(self.of_row, labels == label) for label in classes[:2])
        sizes = (common + rare).astype(np.int64)
        several = sizes > 1
        rate = rare[several].sum() / max(sizes[several].sum(), 1)
        expected = bdtrc(sizes[several] // 2, sizes[several], rate).sum()
        return bool(
            (rare > common)[several].sum() < min(expected / 2, expected - 3 * expected**0.5)
        )

    def grow_with_traffic(self, counts: Array) -> bool:
        """Whether the counts are those of a sparse log that was rolled up by, say, day.

        There a busy cell has both more rows and larger counts, which vary from row to row, and
        the rare class has the smaller counts. Importance weights do not show all three signs.
        """
        common = ~self.is_rare
        cells, amounts = self.of_row[common], counts[common]
        sizes = np.bincount(cells)[cells]
        if not (
            self.weights_vary and np.ptp(sizes) and counts[self.is_rare].mean() < amounts.mean()
        ):
            return False
        correlation = np.corrcoef(sizes, np.log(amounts))[0, 1]
        return bool(correlation > max(0.1, 4 / np.sqrt(len(sizes))))

    def copies_among_repeats(self) -> Array | None:
        """How often each class's rows were copied, in a log that has natural repeats too.

        Copies make up most of a small cell and little of a large one, so the labels then agree
        far more in small cells. None if they do not.
        """
        rare = np.bincount(self.of_row, self.is_rare)
        common, sizes = self.sizes - rare, np.sort(self.sizes[(rare > 0) & (self.sizes > 1)])
        limits = {max(_SMALL_CELL, sizes[at]) for at in _CELLS_TO_COMPARE if 2 * at <= len(sizes)}
        if not any(_has_twins(rare, common, limit) for limit in limits):
            return None
        # Quiet cells hold few originals of the rare class. Taken as geometric, their mean follows
        # from the share of the cells that have none.
        is_quiet = (common > 0) & (common <= np.quantile(common[common > 0], 0.3))
        quiet = rare[is_quiet]
        factor = ratio(quiet.sum(), (quiet > 0).sum()) * (quiet == 0).mean()
        factors = np.full(len(self.rows.classes), factor)
        # Were both classes copied, the common one would be alone less often than the rare one.
        tallies = [[(c == 1).sum(), ((c > 1) & (c <= _SMALL_CELL)).sum()] for c in (common, rare)]
        if fisher_exact(tallies, alternative="greater").pvalue < 0.01:
            factors[self.rows.labels[~self.is_rare][0]] = 1
        return factors if factor > _FEWEST_COPIES else None


def _has_twins(rare: Array, common: Array, limit: int) -> bool:
    """Whether cells of up to `limit` rows disagree less than large ones, by about a row's worth."""
    sizes = rare + common
    is_small, is_large = (sizes > 1) & (sizes <= limit), sizes > 2 * limit
    (small, error), (large, _) = (
        _disagreement(rare[at], common[at]) for at in (is_small, is_large)
    )
    needed = min(1 - _INDEPENDENT_ROWS_MIX_ABOVE, 1.2 / (sizes[is_small].mean() - 1))
    return bool(large - small > max(needed * large, 3 * error))


def _disagreement(rare: Array, common: Array) -> tuple[float, float]:
    """How often two rows of a cell differ in class, over how often any two do; and its error."""
    found = rare * common / (rare + common - 1)
    by_chance = rare * ratio(common.sum(), (rare + common).sum())
    level = ratio(found.sum(), by_chance.sum())
    return level, ratio(np.linalg.norm(found - level * by_chance).item(), by_chance.sum())


def _originals(cells: _Cells) -> Array:
    """A mask of the rows that are not copies: the first few of each set of identical rows."""
    rows, sets = cells.rows, cells.class_sets
    if rows.weights is not None:
        sets = _renumbered(sets * len(rows) + _renumbered(rows.weights))
    firsts, sizes = _firsts(sets), np.bincount(sets)
    order, ranks = np.argsort(sets, kind="stable"), np.empty(len(rows), np.int64)
    ranks[order] = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[sets[order]]
    labels = rows.labels[firsts]
    # A whole log or class that was repeated shows, even among natural repeats, as a common divisor.
    # Without mixed labels, a large divisor may be a grid of values that was replicated by design.
    divisors = _divisors(sizes, labels)
    if 1 < divisors.max() <= (np.inf if cells.is_mixed.any() else 3):
        return np.asarray(ranks < (sizes // divisors)[sets])
    if (suspects := cells.may_be_copies(_COPIES_MIX_BELOW)).any():
        are_copies = (suspects & ~cells.is_mixed)[cells.of_row[firsts]]
        # The other cells hold natural repeats too, each copied as often as is usual in its class.
        copies, originals = (np.bincount(labels, are_copies * each).clip(1) for each in (sizes, 1))
        wanted = np.where(are_copies, 1, np.round(sizes * (originals / copies)[labels]).clip(1))
        return np.asarray(ranks < wanted[sets])
    if (factors := cells.copies_among_repeats()) is None:
        return np.ones(len(rows), bool)
    # Each set keeps its first row, and the rest of a class's originals go to its largest sets.
    kept, claims = ranks == 0, sizes[sets] / factors[rows.labels] - ranks
    for label, factor in enumerate(factors):
        others = np.flatnonzero((rows.labels == label) & (ranks > 0))
        spare = round((rows.labels == label).sum() / factor) - (labels == label).sum()
        kept[others[np.argsort(-claims[others], kind="stable")[: max(spare, 0)]]] = True
    return np.asarray(kept)


def _as_counts(weights: Array, labels: Array) -> Array | None:
    """The weights as whole numbers, if each class's are multiples of one unit."""
    if (weights % 1).any():
        weights = weights.copy()
        for label in np.unique(labels):
            distinct = np.unique(weights[labels == label])
            weights[labels == label] /= np.diff(distinct, prepend=0).min()
    if weights.sum() > 2**53 or not np.allclose(weights, weights.round(), rtol=0, atol=1e-3):
        return None
    counts = weights.round().astype(np.int64)
    return np.asarray(counts // _divisors(counts, labels))


def _divisors(counts: Array, labels: Array) -> Array:
    """For each count, the greatest common divisor of its class; of all, if the class is small."""
    divisors = np.ones(len(counts), np.int64)
    for chosen in (np.ones(len(counts), bool), *(labels == label for label in np.unique(labels))):
        if chosen.sum() >= _ROWS_FOR_A_DIVISOR:
            divisors[chosen] = np.gcd.reduce(counts[chosen])
    return divisors


def _cell_numbers(rows: Rows) -> Array:
    """Equal for rows of the same features and group. A 64-bit hash stands for each row."""
    hashes = (
        np.zeros(len(rows), np.uint64) if rows.groups is None else rows.groups.astype(np.uint64)
    )
    for column in rows.values.T:
        # One bit pattern for every NaN, and one for both zeros.
        bits = np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64)
        for part in (bits >> np.uint64(32), bits):
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= (hashes >> np.uint64(32)) ^ part
    return _renumbered(hashes)


def _renumbered(keys: Array) -> Array:
    """The keys as 0, 1, 2, ..., equal where they were."""
    return np.unique(keys, return_inverse=True)[1]


def _firsts(numbers: Array) -> Array:
    """Where each of 0, 1, 2, ... first occurs."""
    return np.unique(numbers, return_index=True)[1]
