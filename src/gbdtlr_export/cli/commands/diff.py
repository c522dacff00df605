"""`gbdtlr diff`."""

from argparse import Namespace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.arguments import request_of
from gbdtlr_export.cli.tables.streams import Sample, read_sample
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import diff
from gbdtlr_export.model import Model


def run(args: Namespace) -> bool:
    a, b = load(args.a), load(args.b)
    if not args.data and (args.label or args.weight):
        raise InputError("--label and --weight name columns of a table. Give it with --data.")
    features, labels, weights, _ = _read(args, a, b) if args.data else (None,) * 4
    result = diff(
        a,
        b,
        features,
        labels,
        sample_weight=weights,
        max_entropy_increase=args.max_entropy_increase,
        max_calibration_error=args.max_calibration_error,
        max_score_shift=args.max_score_shift,
    )
    show(result, result.to_dict(), args.json)
    return result.ok


def _read(args: Namespace, a: Model, b: Model) -> Sample:
    if not diff(a, b).is_breaking:
        return read_sample(request_of(args), a, b)
    # Today's rows need not suit a candidate that breaks callers, and the break is what to report.
    return read_sample(request_of(args), a)
