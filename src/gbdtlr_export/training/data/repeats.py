"""What repeated rows and sample weights say about the observations behind a table.

Cross-validation is honest only if the held-out rows are independent of the others. Three kinds of
table have rows with identical features, and each needs its own treatment:

- *Copies*: a log loaded twice, a join that fans out, over-sampled positives. They are dropped.
- *Natural repeats*: separate impressions that look alike, as when columns have few values. They
  are independent, and are left alone.
- *A rolled-up log*: a row for each combination of features and label, with a count as its weight.
  The counts are divided among the folds, as the impressions would have been.

The labels tell them apart. Separate impressions with the same features often differ in their
labels, and copies never do. A rolled-up log has a row for each label, so its labels are more evenly
mixed than chance would make them.
"""

import logging
from dataclasses import replace

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.training.data.copies import (
    HARMLESS_SHARE_OF_COPIES,
    has_hidden_copies,
    originals,
    suspect_patterns,
)
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.patterns import (
    COPIES_MIX_BELOW,
    INDEPENDENT_ROWS_MIX_ABOVE,
    Patterns,
)
from gbdtlr_export.training.data.rolled_up import has_a_row_per_label, observation_counts

log = logging.getLogger(__name__)

_LARGEST_KEPT_WHOLE = 20  # a pattern of more rows is mostly separate impressions


def resolve_repeats(rows: Rows, *, is_corrected: bool = False) -> Rows:
    """The rows without copies, and with the `counts` or `groups` that keep folds independent.

    `is_corrected` says that the caller has given a rate that undoes any over-sampling.
    """
    patterns = Patterns(rows)
    if patterns.count == len(rows):
        return rows
    kept, is_estimate = originals(patterns)
    if not kept.all():
        log.info("Leaving out %s rows that are copies of others", f"{(~kept).sum():,}")
        patterns = Patterns(rows := rows.take(kept))
    elif not is_corrected and rows.weights is None and has_hidden_copies(patterns):
        raise InputError(
            "The rarer class looks over-sampled: identical rows have it several times or never, "
            "and hardly ever once. The model would predict it too often. Pass the rows without "
            "the copies or, if positives were multiplied by k, `upstream_negative_rate=1/k`. If "
            "they are separate observations, give each its own value in `groups`."
        )
    # Where the evidence is weaker, identical rows are kept, but in one fold. Even a few would
    # otherwise make a cross that tells rows apart look as if it paid.
    stays_whole = suspect_patterns(patterns, INDEPENDENT_ROWS_MIX_ABOVE, least_share=0)
    if is_estimate:
        sizes = np.bincount(patterns.of_row)
        stays_whole = stays_whole | ((sizes > 1) & (sizes <= _LARGEST_KEPT_WHOLE))
    if rows.weights is not None:
        if (counts := observation_counts(patterns, rows.weights)) is not None:
            log.info("Reading the weights as counts of %s observations", f"{counts.sum():,}")
            return replace(rows, counts=counts)
        stays_whole = stays_whole | has_a_row_per_label(patterns, rows.weights)
    if rows.groups is not None or not stays_whole.any():
        return rows
    alone = patterns.count + np.arange(len(rows))
    return replace(rows, groups=np.where(stays_whole[patterns.of_row], patterns.of_row, alone))


def check_held_out(train: Rows, validation: Rows) -> None:
    """Refuse validation rows that were taken from the training rows.

    Take the patterns that training has at most once. By Good and Turing's estimate, independent
    rows meet the ones that it has once and the ones that it lacks in the ratio 2 f2 : f1, where fk
    patterns occur k times. Rows taken from training meet the former too often, with the same label.
    """
    both = Rows.joined([replace(p, weights=None, counts=p.sizes) for p in (train, validation)])
    patterns, is_trained = Patterns(both), np.arange(len(both)) < len(train)
    uses, is_held = patterns.total(both.sizes * is_trained), patterns.total(~is_trained) > 0
    is_shared, once, twice = is_held & (uses == 1), (uses == 1).sum(), (uses == 2).sum()
    by_chance = (is_held & (uses <= 1)).sum() * 2 * twice / max(once + 2 * twice, 1)
    shared = is_shared.sum()
    if (
        shared - by_chance > max(HARMLESS_SHARE_OF_COPIES * is_held.sum(), 3 * np.sqrt(shared))
        and patterns.mixing(both.sizes, is_shared) < COPIES_MIX_BELOW
    ):
        raise InputError(
            "Some or all of the validation rows are also training rows, with the same labels, so "
            "tuning on them would reward memorizing. Leave them out of the training rows. If they "
            "are separate observations, give each training row its own value in `groups`."
        )
