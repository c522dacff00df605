"""`gbdtlr evaluate`."""

from argparse import Namespace
from dataclasses import replace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.arguments import request_of
from gbdtlr_export.cli.outputs import check_outputs
from gbdtlr_export.cli.tables.cells import AMBIGUOUS_NULLS
from gbdtlr_export.cli.tables.inference import as_numbers
from gbdtlr_export.cli.tables.streams import read_sample
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.insight import evaluate


def run(args: Namespace) -> bool:
    model = load(args.model)
    check_outputs(args.plot, inputs=[args.model, *args.data])
    features, labels, weights, groups = read_sample(request_of(args), model)
    by = None
    if groups and (by := as_numbers(groups, categorical=True)) is None:
        by = groups.text(AMBIGUOUS_NULLS)
    result = evaluate(model, features, labels, sample_weight=weights, by=by)
    if groups:
        result = replace(result, by=groups.name)
    if args.plot:
        result.plot(args.plot)
    show(result, result.to_dict(), args.json)
    return True
