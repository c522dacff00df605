"""Plain text for reports. A user's names and values never act as terminal commands."""

from collections.abc import Iterable, Sequence
from math import isnan

from rich.cells import cell_len, set_cell_size

from gbdtlr_export.errors import InputError
from gbdtlr_export.model import Model


def printable(value: object) -> str:
    """`value` as one line, with control and invisible characters written as escapes."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def shortened(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def aligned(header: Sequence[str], rows: Iterable[Sequence[object]], align: str = "<") -> str:
    """Columns that line up in a terminal, where a Chinese character is two cells wide.

    `align` has "<" or ">" for the first columns; the others are aligned right. `header` may be
    empty.
    """
    lines = [[printable(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    sides = align.ljust(len(widths), ">")
    return "\n".join("  ".join(map(_pad, line, widths, sides)).rstrip() for line in lines)


def sections(*parts: str) -> str:
    """The parts that are not empty, with blank lines between them."""
    return "\n\n".join(filter(None, parts))


def number(value: float, form: str = ".4f") -> str:
    """A formatted number, or a dash for an undefined one."""
    return "-" if isnan(value) else format(value, form)


def percent(share: float) -> str:
    """A share as a percentage, never rounded to 0% or 100%."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else number(share, ".1%")


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def calibration_text(model: Model) -> str:
    if (found := model.calibration) is None:
        return "none"
    count = len(found.calibrators)
    return found.method + (f" (the mean of {count:,} calibrators)" if count > 1 else "")


def check_rows(count: int) -> None:
    if not count:
        raise InputError("The data has no rows, so there is nothing to measure. Pass some.")


def check_top(top: int | None) -> None:
    if top is not None and top < 0:
        raise InputError(f"Cannot list the top {top}. Ask for zero or more.")


class Report:
    """A result whose `repr` is its printed text, for prompts and notebooks."""

    def __repr__(self) -> str:
        return str(self)


def _pad(cell: str, width: int, side: str) -> str:
    space = " " * (width - cell_len(cell))
    return cell + space if side == "<" else space + cell
