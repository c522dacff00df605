"""`gbdtlr convert`."""

from argparse import Namespace

from gbdtlr_export.cli.publishing import announce, model_drafts, write_model
from gbdtlr_export.conversion import convert
from gbdtlr_export.importers import Example


def run(args: Namespace) -> bool:
    with model_drafts(args, inputs=[args.source, *(args.data or ())]) as paths:
        example = _example(args) if args.data else None
        model = convert(args.source, example=example, link=args.link, missing=args.missing)
        write_model(model, args, paths)
    announce(model, args)
    return True


def _example(args: Namespace) -> Example:
    # Most conversions read no table, and DuckDB and Arrow are slow to load.
    from gbdtlr_export.cli.training_data import read_whole

    data = read_whole(args)
    return Example.of_file(data.features, data.categorical)
