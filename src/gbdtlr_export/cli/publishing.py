"""The last step of the commands that make a model: check it, then write it."""

import tempfile
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from gbdtlr_export.artifact import save
from gbdtlr_export.cli.outputs import drafts
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.errors import InputError, ParityError
from gbdtlr_export.insight import aligned, number, sections
from gbdtlr_export.model import Model
from gbdtlr_export.native.exporter import header_path, write_library
from gbdtlr_export.native.linker import zig_folder
from gbdtlr_export.native.platforms import host_platform, platform_named
from gbdtlr_export.parity import ParityReport, check_back_ends

_MEASURES = {
    "normalized_entropy": "normalized entropy",
    "trees_alone": "  of the trees alone",
    "regression_alone": "  of the regression alone",
    "calibration": "calibration",
    "log_loss": "log loss",
}


def require_parity(report: ParityReport) -> None:
    if not report.ok:
        raise ParityError(f"The parity check failed, so nothing was written.\n{report}")


def refuse_lone_target(args: Namespace) -> None:
    if args.target and not args.native:
        raise InputError("--target is for a native library. Add --native FILE.")


class Drafts(NamedTuple):
    """Where to write --out, --onnx, --native and its header; None for what was not asked for."""

    artifact: Path | None
    graph: Path | None
    library: Path | None
    header: Path | None


@contextmanager
def model_drafts(args: Namespace, inputs: Iterable[str]) -> Iterator[Drafts]:
    """As `drafts`. It also refuses early a library that could not be built."""
    refuse_lone_target(args)
    if args.native:
        platform_named(args.target)
        zig_folder()
    with drafts(*_outputs(args), inputs=inputs) as paths:
        yield Drafts(*paths)


def write_exports(
    model: Model, args: Namespace, paths: Drafts, *, sparse: bool = False, **graph_options: Any
) -> ParityReport:
    """Write the graph and the library, and check them on the probe rows."""
    with tempfile.TemporaryDirectory() as folder:
        checked, notes = [], []
        if paths.graph:
            from gbdtlr_export.onnx_export import to_onnx

            to_onnx(model, paths.graph, sparse=sparse, **graph_options)
            checked.append(paths.graph)
        if paths.library and paths.header:
            platform, host = platform_named(args.target), host_platform()
            name = Path(args.native).name
            write_library(model, platform, name, paths.library, paths.header, sparse=sparse)
            if host == platform:
                checked.append(paths.library)
            else:
                notes.append(
                    f"The library for {platform.name} cannot run here"
                    + (f", so its twin for {host.name} was checked." if host else ".")
                    + " `gbdtlr verify --native` checks it where it can."
                )
                if host:
                    twin = Path(folder, "twin.so")
                    write_library(model, host, twin.name, twin, header_path(twin), sparse=sparse)
                    checked.append(twin)
        report = check_back_ends(model, exported=checked)
    require_parity(report)
    return replace(report, notes=(*report.notes, *notes))


def write_model(model: Model, args: Namespace, paths: Drafts) -> None:
    if paths.graph or paths.library:
        write_exports(model, args, paths)
    if paths.artifact:
        save(model, paths.artifact, tags=dict(args.tag))


def written(model: Model, args: Namespace) -> str:
    *others, last = filter(None, _outputs(args))
    files = f"{', '.join(others)} and {last}" if others else last
    return f"Wrote model {model.id[:12]} to {files}."


def _outputs(args: Namespace) -> tuple[str | None, ...]:
    header = args.native and str(header_path(args.native))
    return getattr(args, "out", None), args.onnx, args.native, header


def announce(model: Model, args: Namespace, parity: ParityReport | None = None) -> None:
    metrics = model.metadata.get("metrics") or {}
    rows = [(name, number(metrics[k])) for k, name in _MEASURES.items() if metrics.get(k)]
    quality = ""
    if rows:
        quality = f"On {metrics['rows']:,} {metrics['measured_on']}:\n{aligned((), rows)}"
    facts = {
        "model_id": model.id,
        "parent_id": model.parent_id,
        "classes": model.classes,
        "columns": [{"name": column.name, "kind": column.kind} for column in model.schema.columns],
        "metrics": metrics,
        "parity": parity and parity.to_dict(),
    }
    show(sections(quality, str(parity or ""), written(model, args)), facts, args.json)
