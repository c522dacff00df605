"""`gbdtlr verify`."""

from argparse import Namespace

from gbdtlr_export import artifact, onnx_export
from gbdtlr_export.cli.model_data import read_sample
from gbdtlr_export.cli.publishing import refuse_lone_target
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import sections
from gbdtlr_export.native.seal import read_sealed
from gbdtlr_export.parity import check_back_ends


def run(args: Namespace) -> bool:
    model = artifact.load(args.model)
    self_tests = {args.model: artifact.run_self_test(args.model)}
    if args.onnx:
        self_tests[args.onnx] = onnx_export.run_self_test(args.onnx)
    _check_target(args)
    rows = read_sample(args, model).features if args.data else None
    exports = list(filter(None, (args.onnx, args.native)))
    parity = check_back_ends(model, rows, exports or None)

    ok = parity.ok and all(self_tests.values())
    lines = [
        f"Self-test of {path}: {'ok' if good else 'FAILED'}" for path, good in self_tests.items()
    ]
    verdict = f"{' and '.join((args.model, *exports))} are {'' if ok else 'NOT '}the same model."
    show(
        sections(
            "\n".join(lines), str(parity), verdict if exports and not parity.unchecked else ""
        ),
        parity.to_dict() | {"ok": ok, "model_id": model.id, "self_tests": self_tests},
        args.json,
    )
    return ok


def _check_target(args: Namespace) -> None:
    refuse_lone_target(args)
    built_for = args.native and read_sealed(args.native)[1]["target"]
    if args.target not in (None, built_for):
        raise InputError(f"{args.native} is for {built_for}, not {args.target}.")
