"""Reports as strict JSON data."""

from dataclasses import is_dataclass
from math import isfinite, isnan
from typing import Any


def json_ready(value: Any) -> Any:
    """Nested dataclasses and containers as data that `json.dumps(allow_nan=False)` accepts.

    NaN, which is an undefined measure or a missing value, becomes None. An infinity is neither,
    so it becomes the text "inf" or "-inf".
    """
    if is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if isinstance(value, dict):
        return {key: json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)  # such as a date
