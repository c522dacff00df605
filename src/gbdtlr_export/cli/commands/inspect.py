"""`gbdtlr inspect`."""

from argparse import Namespace
from typing import Any

from gbdtlr_export.artifact import load
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.file_kinds import kind_at
from gbdtlr_export.insight import aligned, sections, summarize
from gbdtlr_export.native.seal import read_sealed


def run(args: Namespace) -> bool:
    if (kind := kind_at(args.model)) == "native":
        _show_export(read_sealed(args.model)[1], ("target", "abi"), args)
    elif kind == "onnx":
        from gbdtlr_export.onnx_export import read_description

        _show_export(read_description(args.model), ("graph", "dtype"), args)
    else:
        summary = summarize(load(args.model), top=args.top)
        # A wide model's dict takes seconds.
        show(summary, summary.to_dict() if args.json else None, args.json)
    return True


def _show_export(found: dict[str, Any], own_keys: tuple[str, ...], args: Namespace) -> None:
    found.pop("self_test", None)
    keys = ("model_id", "parent_id", *own_keys, "link", "classes")
    facts = [(key.replace("_", " "), found[key] or "none") for key in keys]
    if sparse := found.get("sparse"):
        absent = "missing" if sparse["absent_is_missing"] else "0"
        facts.append(("sparse", f"rows of {sparse['width']:,} columns; an absent one is {absent}"))
    header = ["Columns, in order", "kind"]
    columns = [[each["name"], each["kind"]] for each in found["columns"]]
    if "graph" in found:
        header += ("input", "missing value")
        for cells, each in zip(columns, found["columns"], strict=True):
            cells += (each["input"], repr(each.get("missing", float("nan"))))
    text = sections(aligned((), facts, "<<"), aligned(header, columns, "<" * len(header)))
    show(text, {"id": found["model_id"]} | found, args.json)
