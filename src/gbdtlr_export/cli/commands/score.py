"""`gbdtlr score`."""

from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from threading import Lock
from typing import Any

import pyarrow as pa

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.arguments import request_of
from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.tables.streams import Batch, read_batches
from gbdtlr_export.cli.tables.writing import open_writer
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.errors import InputError, quoted
from gbdtlr_export.inputs.binding import encode
from gbdtlr_export.insight import ColumnShares
from gbdtlr_export.insight.text import counted, sections
from gbdtlr_export.model import Model
from gbdtlr_export.scoring import Scorer
from gbdtlr_export.scoring.threads import usable_cores

# Past this many, the one thread that writes is the limit, and more only hold more batches.
_MOST_THREADS = 8


def run(args: Namespace) -> bool:
    model = load(args.model)
    scorer, shares, counting = Scorer(model, threads=1), ColumnShares(model), Lock()
    score_names = _score_names(model, args.scores)
    kept_names: list[str] = []

    def score(batch: Batch) -> Any:
        rows = encode(model.schema, batch.features())
        with counting:
            shares.update(rows)
        scores = scorer.predict_encoded(rows, args.scores)
        kept = [cells.values for cells in batch.cells("--keep")]
        return writer.prepare(pa.record_batch([*kept, *scores.T], [*kept_names, *score_names]))

    with (
        drafts(args.out, inputs=[args.model, *args.data]) as (draft,),
        closing(read_batches(request_of(args), model)) as batches,
    ):
        first = next(batches)
        kept_names += [cells.name for cells in first.cells("--keep")]
        _check_distinct([*kept_names, *score_names])
        with open_writer(draft, args.out or "", [*kept_names, *score_names]) as writer:
            writer.write(score(first))
            threads = args.threads or min(usable_cores(), _MOST_THREADS)
            for prepared in _in_order(score, batches, threads):
                writer.write(prepared)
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
    work: Callable[[Batch], Any], batches: Iterable[Batch], threads: int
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
