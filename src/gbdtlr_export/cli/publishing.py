"""The last step of the commands that make a model: check it, then write it."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gbdtlr_export.artifact import save
from gbdtlr_export.cli.terminal import show
from gbdtlr_export.errors import ParityError
from gbdtlr_export.insight import aligned, number, sections
from gbdtlr_export.model import Model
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


def export_checked(model: Model, path: Path, **options: Any) -> ParityReport:
    from gbdtlr_export.onnx_export import to_onnx

    to_onnx(model, path, **options)
    report = check_back_ends(model, exported=path)
    require_parity(report)
    return report


def write_model(model: Model, args: Namespace, paths: Sequence[Path | None]) -> None:
    """Write to the drafts of --out and --onnx."""
    artifact, onnx = paths
    if onnx is not None:
        export_checked(model, onnx)
    if artifact is not None:
        save(model, artifact, tags=dict(args.tag))


def announce(model: Model, args: Namespace, parity: ParityReport | None = None) -> None:
    metrics = model.metadata.get("metrics") or {}
    rows = [(name, number(metrics[k])) for k, name in _MEASURES.items() if metrics.get(k)]
    quality = ""
    if rows:
        quality = f"On {metrics['rows']:,} {metrics['measured_on']}:\n{aligned((), rows)}"
    files = " and ".join(filter(None, (args.out, args.onnx)))
    written = f"Wrote model {model.id[:12]} to {files}."
    facts = {
        "model_id": model.id,
        "parent_id": model.parent_id,
        "classes": model.classes,
        "columns": [{"name": column.name, "kind": column.kind} for column in model.schema.columns],
        "metrics": metrics,
        "parity": parity and parity.to_dict(),
    }
    show(sections(quality, str(parity or ""), written), facts, args.json)
