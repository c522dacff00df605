"""`gbdtlr inspect`."""

import os
from argparse import Namespace

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.insight import aligned, sections, summarize

# An export starts with the tag of its IR version; a saved model with eight bytes, then JSON.
_ONNX_START, _HEADER_START = b"\x08", b"{"


def run(args: Namespace) -> bool:
    if _is_onnx(args.model):
        _show_export(args)
    else:
        summary = summarize(load(args.model), top=args.top)
        show(summary, summary.to_dict(), args.json)
    return True


def _is_onnx(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(9)
    return start.startswith(_ONNX_START) and not start.endswith(_HEADER_START)


def _show_export(args: Namespace) -> None:
    from gbdtlr_export.onnx_export import read_description

    found = read_description(args.model)
    del found["self_test"]
    keys = ("model_id", "parent_id", "graph", "dtype", "link", "classes")
    facts = [(key.replace("_", " "), found[key] or "none") for key in keys]
    columns = [
        (each["name"], each["kind"], each["input"], repr(each.get("missing", float("nan"))))
        for each in found["columns"]
    ]
    text = sections(
        aligned((), facts, "<<"),
        aligned(("Columns, in order", "kind", "input", "missing value"), columns, "<<<<"),
    )
    show(text, {"id": found["model_id"]} | found, args.json)
