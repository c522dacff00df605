"""Bridges to other tools. Import the one that you need: `mlflow`, `skl2onnx` or `spark`."""
