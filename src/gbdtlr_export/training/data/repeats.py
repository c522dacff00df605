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

from gbdtlr_export.training.data.copies import originals, suspect_patterns
from gbdtlr_export.training.data.labelled_rows import Rows
from gbdtlr_export.training.data.patterns import INDEPENDENT_ROWS_MIX_ABOVE, Patterns
from gbdtlr_export.training.data.rolled_up import has_a_row_per_label, observation_counts

log = logging.getLogger(__name__)


def resolve_repeats(rows: Rows) -> Rows:
    """The rows without copies, and with the `counts` or `groups` that keep folds independent."""
    patterns = Patterns(rows)
    if patterns.count == len(rows):
        return rows
    if not (kept := originals(patterns)).all():
        log.info("Leaving out %s rows that are copies of others", f"{(~kept).sum():,}")
        patterns = Patterns(rows := rows.take(kept))
    # Where the evidence is weaker, identical rows are kept, but in one fold.
    stays_whole = suspect_patterns(patterns, INDEPENDENT_ROWS_MIX_ABOVE)
    if rows.weights is not None:
        if (counts := observation_counts(patterns, rows.weights)) is not None:
            log.info("Reading the weights as counts of %s observations", f"{counts.sum():,}")
            return replace(rows, counts=counts)
        stays_whole = stays_whole | has_a_row_per_label(patterns, rows.weights)
    if rows.groups is not None or not stays_whole.any():
        return rows
    alone = patterns.count + np.arange(len(rows))
    return replace(rows, groups=np.where(stays_whole[patterns.of_row], patterns.of_row, alone))
