"""`gbdtlr explain`."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import read_batches
from gbdtlr_export.cli.terminal import show, tell
from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import Explanation, explain_rows
from gbdtlr_export.model import Model

_FIRST_ROWS = 10


def run(args: Namespace) -> bool:
    explained = list(_explain(load(args.model), args))
    text = "" if args.json else "\n\n".join(f"Row {row:,}: {each}" for row, each in explained)
    facts = [{"row": row} | each.to_dict() for row, each in explained if args.json]
    show(text, facts, args.json)
    return True


def _explain(model: Model, args: Namespace) -> Iterator[tuple[int, Explanation]]:
    """The chosen rows, numbered through all the files as `score` writes them."""
    ranges = args.rows or [range(1, _FIRST_ROWS + 1)]
    count, end = 0, max(span.stop for span in ranges)
    with read_batches(args, model) as batches:
        for batch in batches:
            numbers = np.arange(len(batch.rows)) + count + 1
            count += len(numbers)
            chosen = np.any([(numbers >= s.start) & (numbers < s.stop) for s in ranges], axis=0)
            if chosen.any():
                features = batch.take(np.flatnonzero(chosen)).features()
                explanations = explain_rows(model, features, top=args.top, label=args.of_class)
                yield from zip(numbers[chosen].tolist(), explanations, strict=True)
            if count >= end:
                if not args.rows:
                    tell(f"These are the first {_FIRST_ROWS} rows; --rows chooses others.")
                return
    if (last := max(span.start for span in ranges)) > count:
        raise InputError(f"There is no row {last:,}. Give --rows from 1 to {count:,}.")
