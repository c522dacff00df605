"""`gbdtlr refit`."""

from argparse import Namespace
from contextlib import closing
from typing import Any

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.arguments import request_of
from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.publishing import announce, write_model
from gbdtlr_export.cli.tables.streams import Batch, read_batches
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.inputs.binding import encode
from gbdtlr_export.insight import ColumnShares
from gbdtlr_export.training import refit


def run(args: Namespace) -> bool:
    parent = load(args.model)
    shares, rate = ColumnShares(parent), args.upstream_negative_rate

    def labelled(batch: Batch) -> tuple[Any, ...]:
        features = batch.features()
        shares.update(encode(parent.schema, features))
        return features, batch.labels(parent), batch.weights()

    with (
        drafts(args.out, args.onnx, inputs=[args.model, *args.data]) as paths,
        closing(read_batches(request_of(args), parent)) as batches,
    ):
        model = refit(
            parent,
            map(labelled, batches),
            step=args.step,
            upstream_negative_rate=1.0 if rate is None else rate,
            report=_tell_loss,
        )
        if str(shares):
            tell(shares)
        write_model(model, args, paths)
    announce(model, args)
    return True


def _tell_loss(batch: dict[str, Any]) -> None:
    tell(f"Updated from {batch['rows']:,} rows; log loss before: {batch['log_loss']:.4f}.")
