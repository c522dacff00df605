"""`gbdtlr score`."""

from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from threading import Lock
from typing import Any

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import ModelRows, read_batches
from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.insight import ColumnShares, counted, sections
from gbdtlr_export.model import Model
from gbdtlr_export.scoring import Scorer
from gbdtlr_export.scoring.threads import usable_cores
from gbdtlr_export.tablefiles.writing import Writer

# With more, the one thread that writes is the bottleneck, and the others only use memory.
_MOST_THREADS = 8


def run(args: Namespace) -> bool:
    model = load(args.model)
    encoder, scorer = Encoder(model.schema), Scorer(model, threads=1)
    shares, counting = ColumnShares(model), Lock()

    def score(batch: ModelRows) -> Any:
        rows = encoder.encode(batch.features())
        with counting:
            shares.update(rows)
        scores = scorer.predict_encoded(rows, args.scores)
        return writer.prepare([*(kept.values for kept in batch.flagged("keep")), *scores.T])

    with (
        drafts(args.out, inputs=[args.model, *args.data]) as (draft,),
        read_batches(args, model) as batches,
    ):
        first = next(batches)
        names = [*(kept.name for kept in first.flagged("keep")), *_score_names(model, args.scores)]
        _check_distinct(names)
        writer = Writer(args.out or "", names)
        threads = args.threads or min(usable_cores(), _MOST_THREADS)
        # The first batch is scored alone, so that the look-up tables are built once.
        writer.write(chain([score(first)], _in_order(score, batches, threads)), draft)
    tell(sections(f"Scored {counted(shares.rows, 'row')} with model {model.id[:12]}.", str(shares)))
    return True


def _score_names(model: Model, scores: str) -> list[str]:
    if scores == "leaves":
        return [f"leaf_{tree}" for tree in range(model.source_trees)]
    if model.outputs == 1:
        return [scores]
    return [f"{scores}_{label}" for label in model.classes or range(model.outputs)]


def _check_distinct(names: list[str]) -> None:
    for at, name in enumerate(names):
        if name in names[:at]:
            raise InputError(
                f"The output would have two columns named {quoted(name)}. Take one out of --keep."
            )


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
