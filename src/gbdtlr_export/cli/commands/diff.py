"""`gbdtlr diff`."""

from argparse import Namespace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import Sample, read_sample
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
        upstream_negative_rate=args.upstream_negative_rate,
        max_entropy_increase=args.max_entropy_increase,
        max_calibration_error=args.max_calibration_error,
        max_score_shift=args.max_score_shift,
    )
    show(result, result.to_dict(), args.json)
    return result.ok


def _read(args: Namespace, a: Model, b: Model) -> Sample:
    if not diff(a, b).is_breaking:
        return read_sample(args, a, b)
    # The rows may lack the candidate's new columns, and `diff` reports that better than a reader.
    return read_sample(args, a)
