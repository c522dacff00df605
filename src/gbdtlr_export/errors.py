"""The errors that the package raises on purpose, and how their messages show users' values."""

from collections.abc import Callable, Iterable

_MOST_LISTED = 8


class GbdtlrError(Exception):
    """The base of every error raised on purpose."""


class InputError(GbdtlrError, ValueError):
    """Data or an argument cannot be used; the message says why and what to do."""


class ModelError(InputError):
    """A model, or the file that holds it, is malformed or past a limit."""


class UnsupportedError(InputError):
    """A well-formed source cannot be reproduced exactly."""


class ParityError(GbdtlrError):
    """A converted model disagrees with its source."""


def quoted(value: object) -> str:
    """The value's `repr`, cut short if it is long."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:55]}...{text[-1]}"


def listed(values: Iterable[object], quote: Callable[[object], str] = quoted) -> str:
    """The first few of these names or values, and how many more there are."""
    shown = list(map(quote, values))
    rest = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
