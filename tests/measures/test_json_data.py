import json
from dataclasses import dataclass
from datetime import date
from math import inf, nan

from gbdtlr_export.measures.json_data import json_ready


@dataclass
class Finding:
    values: tuple
    day: date


def test_undefined_numbers_are_null_and_infinities_are_text():
    found = json_ready({"found": Finding((0.5, nan, inf, -inf, True, None), date(2024, 2, 29))})
    assert json.loads(json.dumps(found, allow_nan=False)) == {
        "found": {"values": [0.5, None, "inf", "-inf", True, None], "day": "2024-02-29"}
    }
