"""Table files to Arrow batches and back. What a name or a value means is decided in `inputs`.

DuckDB parses delimited text and JSON, PyArrow reads Parquet, and scikit-learn libsvm text.
Start at `opening.py` or `writing.py`.
"""
