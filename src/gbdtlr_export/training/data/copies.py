"""Finding the rows that are copies: of a log loaded twice, a join's fan-out, or over-sampling."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import fisher_exact

from gbdtlr_export.measures.metrics import are_sorted, ratio
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.patterns import (
    COPIES_MIX_BELOW,
    INDEPENDENT_ROWS_MIX_ABOVE,
    Patterns,
    class_divisors,
    firsts_of,
    renumbered,
)

HARMLESS_SHARE_OF_COPIES = 0.02
_FEWEST_COPIES = 1.4  # a mean below this is within the error of its estimate
_MOST_COPIES = 20  # a mean above this is a table of few distinct rows, not a faulty join
_FEW_PATTERNS = 5  # so few may agree by chance, in a table whose other repeats are natural
_NO_COINCIDENCE = 1e-12  # as a probability
_SMALL_PATTERN, _PATTERNS_TO_COMPARE = 3, (40, 160)


def originals(patterns: Patterns) -> tuple[Array, bool]:
    """A mask of the rows that are not copies: the first few of each set of identical rows.

    Also whether their number is an estimate, which leaves some copies among them.
    """
    rows, sets = patterns.rows, patterns.with_label
    if rows.weights is not None:
        sets = renumbered(sets * len(rows) + renumbered(rows.weights))
    firsts, sizes = firsts_of(sets), np.bincount(sets)
    order, ranks = np.argsort(sets, kind="stable"), np.empty(len(rows), np.int64)
    ranks[order] = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[sets[order]]
    labels = rows.labels[firsts]

    # A whole log or class that was repeated shows, even among natural repeats, as a common divisor.
    # Without mixed labels, a large divisor may be a grid of values that was replicated by design.
    divisors = class_divisors(sizes, labels)
    if 1 < divisors.max() <= (np.inf if patterns.is_mixed.any() else 3):
        return np.asarray(ranks < (sizes // divisors)[sets]), False

    for step in (1, -1):
        if (added := _appended_copies(patterns.is_rare[::step], sets[::step])[::step]).any():
            return ~added, False

    if (suspects := suspect_patterns(patterns, COPIES_MIX_BELOW, HARMLESS_SHARE_OF_COPIES)).any():
        are_copies = (suspects & ~patterns.is_mixed)[patterns.of_row[firsts]]
        # The other sets hold natural repeats too, each copied as often as is usual in its class.
        copies, distinct = (np.bincount(labels, are_copies * each).clip(1) for each in (sizes, 1))
        wanted = np.where(are_copies, 1, np.round(sizes * (distinct / copies)[labels]).clip(1))
        return np.asarray(ranks < wanted[sets]), True

    if (factors := _copies_among_natural_repeats(patterns)) is None:
        return np.ones(len(rows), bool), False
    # Each set keeps its first row, and the rest of a class's originals go to its largest sets.
    kept, claims = ranks == 0, sizes[sets] / factors[rows.labels] - ranks
    for label, factor in enumerate(factors):
        others = np.flatnonzero((rows.labels == label) & (ranks > 0))
        spare = round((rows.labels == label).sum() / factor) - (labels == label).sum()
        kept[others[np.argsort(-claims[others], kind="stable")[: max(spare, 0)]]] = True
    return np.asarray(kept), True


def suspect_patterns(patterns: Patterns, mixing_below: float, least_share: float) -> Array:
    """The patterns whose repeats neither their features nor their labels explain as chance.

    There are none unless those repeats are over `least_share` of the rare rows.
    """
    is_rare, nothing = patterns.is_rare, np.zeros(patterns.count, bool)
    if (~is_rare).sum() > _MOST_COPIES * len(np.unique(patterns.of_row[~is_rare])):
        return nothing
    suspects = patterns.is_unlikely_to_recur
    uses = np.bincount(patterns.with_label[is_rare & suspects[patterns.of_row]])
    if (uses - 1).clip(0).sum() <= least_share * is_rare.sum():
        return nothing
    ones = np.ones(len(is_rare))
    if (uses > 1).sum() < _FEW_PATTERNS and patterns.mixing(ones) > INDEPENDENT_ROWS_MIX_ABOVE:
        return nothing
    return suspects if patterns.mixing(ones, suspects) < mixing_below else nothing


def has_hidden_copies(patterns: Patterns) -> bool:
    """Whether rare rows were copied, in a table so repetitive that no copy can be pointed out.

    Quiet patterns then have no rare row or several, and hardly ever just one.
    """
    rare, common = patterns.total(patterns.is_rare), patterns.total(~patterns.is_rare)
    rare_tally, common_tally = (np.bincount(c.astype(int), minlength=6) for c in (rare, common))

    def is_far_below(found: float, usual: float) -> bool:
        return found < min(usual / 2, usual - 3 * np.sqrt(usual))

    if not is_far_below(rare_tally[1], min(rare_tally[0], rare_tally[2:6].mean())):
        return False
    # The Poisson rate that leaves so many patterns with no rare row would leave others with one.
    traffic = common[common > 0]
    means = traffic * brentq(lambda rate: np.exp(-rate * traffic).sum() - rare_tally[0], 0, 50)
    return (
        is_far_below(rare_tally[1], means @ np.exp(-means))
        # Copying both classes does not change the click rate.
        and not is_far_below(common_tally[1], common_tally[2])
        # If busy patterns have no rare rows either, their features are the cause.
        and bool(np.median(common[rare == 0]) < np.median(common[rare > 0]) / 2)
    )


def _appended_copies(is_rare: Array, sets: Array) -> Array:
    """A mask of the rare rows that over-sampling put after the end of a log, if it did."""
    end, nothing = len(is_rare) - is_rare[::-1].argmin(), np.zeros(len(sets), bool)
    log, added = is_rare[:end], len(is_rare) - end
    if added < log.sum() / 10 or log.mean() ** added > _NO_COINCIDENCE:
        return nothing
    is_seen = np.isin(sets[end:], sets[:end])
    if is_seen.mean() < 0.9 or are_sorted(int(np.diff(log).sum()), np.bincount(log)):
        return nothing
    # The log's own last rows may be rare too.
    is_copy = np.arange(len(sets)) >= end
    is_copy[firsts_of(sets)] = False
    return is_copy


def _copies_among_natural_repeats(patterns: Patterns) -> Array | None:
    """The mean number of times that each class's rows were written, or None if just once.

    A row's own copies make up most of a small pattern and little of a large one, so copying makes
    the labels agree far more in small patterns.
    """
    rare, common = patterns.total(patterns.is_rare), patterns.total(~patterns.is_rare)
    sizes = np.sort((rare + common)[(rare > 0) & (rare + common > 1)])
    limits = {max(_SMALL_PATTERN, sizes[at]) for at in _PATTERNS_TO_COMPARE if 2 * at <= len(sizes)}
    if not any(_agree_more_if_small(rare, common, limit) for limit in limits):
        return None
    # Patterns with little traffic hold few rare originals. If their number is geometric, its mean
    # follows from the share of these patterns that have none.
    quiet = rare[(common > 0) & (common <= np.quantile(common[common > 0], 0.3))]
    factor = ratio(quiet.sum(), (quiet > 0).sum()) * (quiet == 0).mean()
    factors = np.full(len(patterns.rows.classes), factor)
    # Were both classes copied, a common row would occur just once less often than a rare one.
    tallies = [[(c == 1).sum(), ((c > 1) & (c <= _SMALL_PATTERN)).sum()] for c in (common, rare)]
    if fisher_exact(tallies, alternative="greater").pvalue < 0.01:
        factors[patterns.common_class] = 1
    elif has_hidden_copies(patterns):
        return None
    return factors if factor > _FEWEST_COPIES else None


def _agree_more_if_small(rare: Array, common: Array, limit: int) -> bool:
    """Whether patterns of up to `limit` rows agree as if each row had about one copy."""
    sizes = rare + common
    is_small, is_large = (sizes > 1) & (sizes <= limit), sizes > 2 * limit
    small, error = _disagreement(rare[is_small], common[is_small])
    large, large_error = _disagreement(rare[is_large], common[is_large])
    needed = min(1 - INDEPENDENT_ROWS_MIX_ABOVE, 1.2 / (sizes[is_small].mean() - 1))
    return bool(large - small > max(needed * large, 3 * np.hypot(error, large_error)))


def _disagreement(rare: Array, common: Array) -> tuple[float, float]:
    """One minus the intraclass correlation of the labels, and its standard error."""
    found = rare * common / (rare + common - 1)
    by_chance = rare * ratio(common.sum(), (rare + common).sum())
    level = ratio(found.sum(), by_chance.sum())
    return level, ratio(np.linalg.norm(found - level * by_chance).item(), by_chance.sum())
