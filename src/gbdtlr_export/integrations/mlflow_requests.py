"""Recovering a request to MLflow's scoring server as its caller sent it.

The server parses a body with pandas' and NumPy's defaults before any model sees it. That rounds
64-bit ids in a column with a null, and takes the CSV text "NA" for a missing value. MLflow has no
setting or hook for this, so its two parsers are wrapped to note what they were given. They return
what they always did, so other models are not affected.
"""

from contextvars import ContextVar
from typing import Any

import pandas as pd
from mlflow.pyfunc import scoring_server

from gbdtlr_export.errors import InputError

# What the server last parsed for this request, and the JSON behind it (None for CSV).
_parsed: ContextVar[tuple[Any, dict[str, Any] | None]] = ContextVar("parsed")
_parse_json, _parse_csv = scoring_server.infer_and_parse_data, scoring_server.parse_csv_input


def as_sent(data: Any) -> Any:
    """The JSON values from which the server made `data`. Any other data is returned as it is."""
    noted = _parsed.get(None)
    if noted is None or noted[0] is not data:
        return data
    body = noted[1]
    if body is None:
        raise InputError(
            "MLflow changes values as it reads CSV: it takes the text 'NA' for a missing value, "
            "and rounds ids. Send JSON or Parquet, or score the file with `gbdtlr score`."
        )
    for layout in ("inputs", "instances", "dataframe_records"):
        if layout in body:
            return body[layout]
    split = body["dataframe_split"]
    return pd.DataFrame(**split, dtype=object) if "columns" in split else split["data"]


def _noting_json(data: dict[str, Any], schema: Any = None) -> Any:
    parsed = _parse_json(data, schema)
    _parsed.set((parsed, data))
    return parsed


def _noting_csv(csv_input: Any, schema: Any = None) -> Any:
    parsed = _parse_csv(csv_input, schema)
    _parsed.set((parsed, None))
    return parsed


scoring_server.infer_and_parse_data, scoring_server.parse_csv_input = _noting_json, _noting_csv
