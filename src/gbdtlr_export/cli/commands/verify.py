"""`gbdtlr verify`."""

from argparse import Namespace

from gbdtlr_export import artifact, onnx_export
from gbdtlr_export.cli.model_data import read_sample
from gbdtlr_export.cli.publishing import refuse_lone_target
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.errors import InputError
from gbdtlr_export.insight import sections
from gbdtlr_export.native.seal import Unsealed, read_sealed
from gbdtlr_export.parity import check_back_ends


def run(args: Namespace) -> bool:
    model, passes = artifact.load_and_test(args.model)
    self_tests = {args.model: passes}
    if args.onnx:
        self_tests[args.onnx] = onnx_export.run_self_test(args.onnx)
    library = _library(args)
    rows = read_sample(args, model).features if args.data else None
    exports = list(filter(None, (args.onnx, args.native)))
    parity = check_back_ends(model, rows, list(filter(None, (args.onnx, library))) or None)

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


def _library(args: Namespace) -> Unsealed | None:
    refuse_lone_target(args)
    if not args.native:
        return None
    library = read_sealed(args.native)
    if args.target not in (None, built_for := library.description["target"]):
        raise InputError(f"{args.native} is for {built_for}, not {args.target}.")
    return library
