"""Printing. Results go to standard output, and all else to standard error, as plain text."""

import json
import sys

from gbdtlr_export.insight import printable
from gbdtlr_export.measures.json_data import json_ready


def tell(message: object) -> None:
    """Progress, or a note on how the input was read."""
    print(_plain(message), file=sys.stderr, flush=True)


def show(text: object, facts: object, as_json: bool) -> None:
    print(json.dumps(json_ready(facts), indent=2) if as_json else _plain(text), flush=True)


def _plain(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))
