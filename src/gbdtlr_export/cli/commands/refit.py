"""`gbdtlr refit`."""

from argparse import Namespace
from typing import Any

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import read_batches
from gbdtlr_export.cli.publishing import announce, model_drafts, write_model
from gbdtlr_export.cli.terminal import tell
from gbdtlr_export.inputs.narrow_encoder import NarrowEncoder
from gbdtlr_export.insight import ColumnShares
from gbdtlr_export.insight.diff.changes import interface_changes
from gbdtlr_export.training import refit


def run(args: Namespace) -> bool:
    parent = load(args.model)
    narrow = NarrowEncoder(parent)
    shares = ColumnShares(narrow.model)
    with (
        model_drafts(args, inputs=[args.model, *args.data]) as paths,
        read_batches(args, parent) as batches,
    ):
        model = refit(
            parent,
            ((batch.features(), batch.labels(parent), batch.weights()) for batch in batches),
            step=args.step,
            max_ids=args.max_ids,
            upstream_negative_rate=args.upstream_negative_rate,
            report=_tell_loss,
            on_encoded=lambda rows: shares.update(narrow.narrowed(rows)),
        )
        if str(shares):
            tell(shares)
        for change in interface_changes(parent, model):
            tell(f"Now {change.text}.")
        write_model(model, args, paths)
    announce(model, args)
    return True


def _tell_loss(batch: dict[str, Any]) -> None:
    tell(f"Updated from {batch['rows']:,} rows; log loss before: {batch['log_loss']:.4f}.")
