"""Writing a model as an ONNX graph of standard operators, and running such a graph."""

from gbdtlr_export.onnx_export.description import read_description
from gbdtlr_export.onnx_export.exporter import to_onnx
from gbdtlr_export.onnx_export.running import onnx_feed, open_session, run_onnx, run_self_test

__all__ = ["onnx_feed", "open_session", "read_description", "run_onnx", "run_self_test", "to_onnx"]
