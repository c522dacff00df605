"""`gbdtlr evaluate`."""

from argparse import Namespace
from dataclasses import replace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import read_sample
from gbdtlr_export.cli.outputs import check_outputs
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.insight import evaluate


def run(args: Namespace) -> bool:
    model = load(args.model)
    check_outputs(args.plot, inputs=[args.model, *args.data])
    rows = read_sample(args, model)
    result = evaluate(
        model,
        rows.features,
        rows.labels,
        sample_weight=rows.weights,
        upstream_negative_rate=args.upstream_negative_rate,
        **rows.divisions(),
    )
    if rows.by:
        result = replace(result, by=rows.by.name)
    if args.plot:
        result.plot(args.plot)
    show(result, result.to_dict(), args.json)
    return True
