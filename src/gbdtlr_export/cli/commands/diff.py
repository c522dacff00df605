"""`gbdtlr diff`."""

from argparse import Namespace
from dataclasses import replace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.model_data import read_sample
from gbdtlr_export.cli.outputs import check_outputs
from gbdtlr_export.cli.terminal import show, tell
from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import Diff, diff
from gbdtlr_export.model import Model

_NEED_DATA = ("label", "weight", "by", "group", "baseline")


def run(args: Namespace) -> bool:
    if args.baseline and args.b:
        raise InputError("--baseline takes the place of A. Give it and one model, the candidate.")
    if not args.data and (flags := [flag for flag in _NEED_DATA if getattr(args, flag)]):
        raise InputError(f"--{flags[0]} names a column of a table. Give it with --data.")
    paths = [args.a] if args.baseline else [args.a, args.b]
    check_outputs(args.plot, inputs=[*paths, *(args.data or ())])
    result = _compare(args, list(map(load, paths)))
    if args.plot and args.label and result.quality is None:
        tell("There is no plot, since B cannot score these rows.")
    elif args.plot:
        result.plot(args.plot)
    show(result, result.to_dict(), args.json)
    return result.ok


def _compare(args: Namespace, models: list[Model]) -> Diff:
    options = {name: value for name, value in vars(args).items() if name.startswith("max_")}
    options["upstream_negative_rate"] = args.upstream_negative_rate
    a, b = models[0], models[-1]
    if not args.data:
        return diff(a, b, **options)
    rows = read_sample(args, *models)
    result = diff(
        rows.baseline.numbers() if rows.baseline else a,
        b,
        rows.features,
        rows.labels,
        sample_weight=rows.weights,
        **rows.divisions(),
        **options,
    )
    names = {flag: column.name for flag in ("by", "baseline") if (column := getattr(rows, flag))}
    return replace(result, **names)
