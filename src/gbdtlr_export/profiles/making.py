"""From samples of rows to a profile."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder, batch_rows
from gbdtlr_export.model import UNSEEN, Model
from gbdtlr_export.model.arrays import Array, batch_bounds
from gbdtlr_export.profiles.binnings import Binning, Categories, Ranges, fullest_features
from gbdtlr_export.profiles.profile import Profile, Spread
from gbdtlr_export.profiles.samples import Sample
from gbdtlr_export.scoring import Scorer

_MOST_COLUMNS, _MOST_OUTPUTS = 1000, 20
_NO_CODE = 2.0**53
_BORROWED_SHARES = (0.15, 0.5, 0.85)


class _Read(NamedTuple):
    """A sample's (columns, rows) values, and several versions of its (rows, outputs) scores."""

    sample: Sample
    values: Array
    scores: list[Array]


def make_profile(
    narrow: NarrowEncoder, samples: Sequence[Sample], columns: Collection[int] | None = None
) -> Profile:
    """The first sample sets the bins, and all have a say in the shares.

    The samples and `columns` are in the terms of `narrow.model`, and the result in the original's.
    """
    model = narrow.model
    columns = _leading_columns(model) if columns is None else list(columns)
    scorer, features = Scorer(model, threads=1), fullest_features(model)
    reads = [_read(scorer, sample, columns) for sample in samples]
    first, weights = reads[0], samples[0].weightings[0]

    by_column = {}
    for at, column in enumerate(columns):
        binning: Binning
        if column in features:
            binning = Categories.of(model, features[column], first.values[at], weights)
        else:
            binning = Ranges.of(first.values[at], weights)
        versions = []
        for sample, values, _ in reads:
            versions.append((sample, bins := binning.bins(values[at])))
            if column in sample.new:
                versions.append((sample, np.where(sample.new[column], binning.size - 2, bins)))
        by_column[narrow.columns.item(column)] = _spread(binning, versions)

    by_output, sizes = {}, np.abs(first.scores[0]).mean(axis=0)
    for output in sorted(np.argsort(-sizes, kind="stable")[:_MOST_OUTPUTS].tolist()):
        pooled = np.concatenate([scores[:, output] for scores in first.scores])
        binning = Ranges.of(pooled, np.tile(weights, len(first.scores)))
        versions = [(r.sample, binning.bins(each[:, output])) for r in reads for each in r.scores]
        by_output[output] = _spread(binning, versions)
    return Profile(by_column, by_output)


def _leading_columns(model: Model) -> list[int]:
    """Every column or, of a very wide table, those split most often and then those read at all."""
    width = len(model.schema.columns)
    uses = np.bincount(model.forest.split_columns, minlength=model.extended_width)
    uses[model.columns_read] += 1
    return sorted(np.argsort(-uses[:width], kind="stable")[:_MOST_COLUMNS].tolist())


def _read(scorer: Scorer, sample: Sample, columns: list[int]) -> _Read:
    """A model has memorized its own rows, so fresh ones get less extreme scores.

    Those lie between the rows' own scores and the ones that they get when they cannot be
    recognized: with their rare ids unseen, and with some of their cells borrowed from other rows.
    """
    schema, random = scorer.model.schema, np.random.default_rng(0)
    count = len(sample.chosen)
    values = np.empty((len(columns), count))
    scores = np.empty((2 + len(_BORROWED_SHARES), count, scorer.model.outputs))
    for start, stop in batch_bounds(count, batch_rows(len(schema.columns))):
        batch = slice(start, stop)
        rows = np.array(sample.take(sample.chosen[batch]), np.float64)
        values[:, batch], scores[0, batch] = rows[:, columns].T, scorer.predict_encoded(rows)
        for at, is_new in sample.new.items():
            rows[is_new[batch], at] = _NO_CODE if schema.columns[at].kind == "numeric" else UNSEEN
        others, draws = random.permuted(rows, axis=0), random.random(rows.shape, np.float32)
        for at, share in enumerate((0, *_BORROWED_SHARES), 1):
            scores[at, batch] = scorer.predict_encoded(np.where(draws < share, others, rows))
    return _Read(sample, values, list(scores))


def _spread(binning: Binning, versions: list[tuple[Sample, Array]]) -> Spread:
    totals = np.array(
        [np.bincount(bins, w, binning.size) for sample, bins in versions for w in sample.weightings]
    )
    shares = totals / totals.sum(axis=1, keepdims=True)
    bounds = np.array([shares.min(axis=0), shares.max(axis=0)])
    if isinstance(binning, Categories):  # New ids may take their rows from any of the old ones.
        bounds[0, :-2] = (bounds[0, :-2] - np.ptp(bounds[:, -2])).clip(0)
    return Spread(binning, bounds, *_precision(*versions[0]))


def _precision(sample: Sample, bins: Array) -> tuple[float, float]:
    """Kish's effective number of rows, and Rao and Scott's design effect of the groups."""
    weights = sample.weightings[0] / sample.weightings[0].sum()
    rows, effect = 1 / float(weights @ weights), 1.0
    shares = np.bincount(bins, weights)
    if sample.groups is not None and (filled := np.count_nonzero(shares)) > 1:
        groups = np.unique(sample.groups, return_inverse=True)[1]
        sizes = np.bincount(groups, weights)
        joint = np.bincount(groups * len(shares) + bins, weights, len(sizes) * len(shares))
        errors = joint.reshape(len(sizes), -1) - np.outer(sizes, shares)
        squares = np.square(errors).sum(axis=0)[shares > 0]
        effect = max(1, rows * (squares / shares[shares > 0]).sum() / (filled - 1))
    return rows, effect
