"""`gbdtlr drift`."""

from argparse import Namespace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import read_batches
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.insight import drift


def run(args: Namespace) -> bool:
    model = load(args.model)
    with read_batches(args, model) as batches:
        rows = (batch.features() for batch in batches)
        result = drift(model, rows, max_psi=args.max_psi, ignore=args.ignore)
    show(result, result.to_dict(), args.json)
    return result.ok
