"""Printing. Results go to standard output, and all else to standard error, as plain text."""

import json
import sys
from collections.abc import Iterable
from typing import Any

from gbdtlr_export.insight.text import json_ready, printable


def tell(message: object) -> None:
    """Progress, or a note on how the input was read."""
    print(_plain(message), file=sys.stderr, flush=True)


def show(text: object, facts: object, as_json: bool) -> None:
    print(json.dumps(json_ready(facts), indent=2) if as_json else _plain(text), flush=True)


def listed(values: Iterable[Any], most: int = 8) -> str:
    """The first few of these names or values, quoted."""
    shown = list(map(quoted, values))
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")


def quoted(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:55]}...{text[-1]}"


def _plain(text: object) -> str:
    return "\n".join(map(printable, str(text).split("\n")))
