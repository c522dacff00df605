"""`gbdtlr export`."""

from argparse import Namespace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.publishing import model_drafts, write_exports, written
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.errors import InputError


def run(args: Namespace) -> bool:
    given = {option: getattr(args, option) for option in ("graph", "dtype", "inputs")}
    graph_options = {option: value for option, value in given.items() if value}
    if not (args.onnx or args.native):
        raise InputError("Nothing to write. Give --onnx FILE, --native FILE, or both.")
    if graph_options and not args.onnx:
        raise InputError(f"--{next(iter(graph_options))} is for an ONNX graph. Add --onnx FILE.")
    model = load(args.model)
    with model_drafts(args, inputs=[args.model]) as paths:
        parity = write_exports(model, args, paths, sparse=args.sparse, **graph_options)
    facts = {"model_id": model.id, "parity": parity.to_dict()}
    show(f"{parity}\n\n{written(model, args)}", facts, args.json)
    return True
