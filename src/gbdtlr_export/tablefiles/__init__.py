"""Table files to Arrow batches and back. What a name or a value means is decided in `inputs`.

DuckDB parses text, and PyArrow reads Parquet. Start at `opening.py` or `writing.py`.
"""
