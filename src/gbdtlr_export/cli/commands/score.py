"""`gbdtlr score`."""

from argparse import Namespace
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from threading import Lock
from typing import Any

import numpy as np

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import ModelRows, read_batches
from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder
from gbdtlr_export.insight import ColumnShares, counted, sections
from gbdtlr_export.model import Model
from gbdtlr_export.model.arrays import batch_bounds
from gbdtlr_export.scoring import Scorer
from gbdtlr_export.scoring.threads import usable_cores
from gbdtlr_export.tablefiles.writing import Writer

# With more, the one thread that writes is the bottleneck, and the others only use memory.
_MOST_THREADS = 8
_CELLS_IN_A_PART, _FEWEST_ROWS = 1 << 20, 64


def run(args: Namespace) -> bool:
    saved = load(args.model)
    narrow = NarrowEncoder(saved)
    model, scorer = narrow.model, Scorer(narrow.model, threads=1)
    shares, counting = ColumnShares(model), Lock()

    def score(batch: ModelRows) -> Any:
        rows = narrow.encode(batch.features())
        with counting:
            shares.update(rows)
        scores = scorer.predict_encoded(rows, args.scores).reshape(len(rows), -1)
        return writer.prepare([*(kept.values for kept in batch.flagged("keep")), *scores.T])

    with (
        drafts(args.out, inputs=[args.model, *args.data]) as (draft,),
        read_batches(args, saved) as batches,
    ):
        first = next(batches)
        names = [*(kept.name for kept in first.flagged("keep")), *_score_names(model, args.scores)]
        _check_distinct(names)
        writer = Writer(args.out or "", names)
        is_sparse = first.rows.matrix is not None
        width = len(names) + is_sparse * len(model.feature_names)  # sparse rows are made dense
        parts = _in_parts(chain([first], batches), max(_FEWEST_ROWS, _CELLS_IN_A_PART // width))
        threads = args.threads or min(usable_cores(), _MOST_THREADS)
        # The first part is scored alone, so that the look-up tables are built once.
        writer.write(chain([score(next(parts))], _in_order(score, parts, threads)), draft)
    # To XGBoost, nearly every value of a sparse file is missing.
    report = "" if is_sparse and model.schema.absent_is_missing else str(shares)
    tell(sections(f"Scored {counted(shares.rows, 'row')} with model {saved.id[:12]}.", report))
    return True


def _score_names(model: Model, scores: str) -> list[str]:
    if scores == "leaves":
        return [f"leaf_{tree}" for tree in range(model.source_trees)]
    classes = [f"_{label}" for label in model.classes or range(model.outputs)]
    suffixes = classes if model.outputs > 1 else [""]
    if scores != "contributions":
        return [scores + suffix for suffix in suffixes]
    return [
        name
        for suffix in suffixes
        for name in (
            *(f"contribution{suffix}_{column}" for column in model.feature_names),
            f"expected_raw{suffix}",
        )
    ]


def _check_distinct(names: list[str]) -> None:
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise InputError(
            f"The output would have two columns named {quoted(name)}. Take one out of --keep."
        )


def _in_parts(batches: Iterable[ModelRows], size: int) -> Iterator[ModelRows]:
    """Batches are sized for the input's width, and the output can be a thousand times as wide."""
    for batch in batches:
        if len(batch.rows) <= size:
            yield batch
        else:
            for start, stop in batch_bounds(len(batch.rows), size):
                yield batch.take(np.arange(start, stop))


def _in_order(
    work: Callable[[ModelRows], Any], batches: Iterable[ModelRows], threads: int
) -> Iterator[Any]:
    """Like `Executor.map`, which would read every batch before it gave the first result."""
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for batch in batches:
            pending.append(pool.submit(work, batch))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
