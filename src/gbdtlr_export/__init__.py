"""Train GBDT+LR models and serve them exactly, through Numba, a native library or ONNX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gbdtlr_export.artifact import load, save
    from gbdtlr_export.conversion import convert, verify
    from gbdtlr_export.errors import (
        GbdtlrError,
        InputError,
        ModelError,
        ParityError,
        UnsupportedError,
    )
    from gbdtlr_export.insight import diff, drift, evaluate, explain, summarize
    from gbdtlr_export.model import Model
    from gbdtlr_export.native.exporter import to_native
    from gbdtlr_export.onnx_export import onnx_feed, to_onnx
    from gbdtlr_export.parity import ParityReport
    from gbdtlr_export.precompiling import compile_kernels
    from gbdtlr_export.scoring import Scorer
    from gbdtlr_export.training import GBDTLRClassifier, refit

__version__ = "0.2.0"
__all__ = [
    "GBDTLRClassifier",
    "GbdtlrError",
    "InputError",
    "Model",
    "ModelError",
    "ParityError",
    "ParityReport",
    "Scorer",
    "UnsupportedError",
    "compile_kernels",
    "convert",
    "diff",
    "drift",
    "evaluate",
    "explain",
    "load",
    "onnx_feed",
    "refit",
    "save",
    "summarize",
    "to_native",
    "to_onnx",
    "verify",
]

# Names load on first use, so that a serving process never imports a training library.
_HOMES = {
    "GBDTLRClassifier": "training",
    "GbdtlrError": "errors",
    "InputError": "errors",
    "Model": "model",
    "ModelError": "errors",
    "ParityError": "errors",
    "ParityReport": "parity",
    "Scorer": "scoring",
    "UnsupportedError": "errors",
    "compile_kernels": "precompiling",
    "convert": "conversion",
    "diff": "insight",
    "drift": "insight",
    "evaluate": "insight",
    "explain": "insight",
    "load": "artifact",
    "onnx_feed": "onnx_export",
    "refit": "training",
    "save": "artifact",
    "summarize": "insight",
    "to_native": "native.exporter",
    "to_onnx": "onnx_export",
    "verify": "conversion",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
