"""`gbdtlr export`."""

from argparse import Namespace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.publishing import export_checked
from gbdtlr_export.cli.terminal import show


def run(args: Namespace) -> bool:
    model = load(args.model)
    with drafts(args.onnx, inputs=[args.model]) as (draft,):
        assert draft is not None
        parity = export_checked(
            model, draft, graph=args.graph, dtype=args.dtype, inputs=args.inputs
        )
    facts = {"model_id": model.id, "parity": parity.to_dict()}
    show(f"{parity}\n\nWrote model {model.id[:12]} to {args.onnx}.", facts, args.json)
    return True
