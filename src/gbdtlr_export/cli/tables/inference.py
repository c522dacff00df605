"""Deciding each column's type for training, where there is no model to ask."""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.cli.tables.cells import AMBIGUOUS_NULLS, Cells, among

_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)$"
_FRACTION = r"^[-+]?\d*\.\d+$"
_DECORATION = r"[,;%$€£¥\s\x{a0}\x{202f}]"
# Zero-padded, or a hash whose "exponent" no float could have.
_ID_OF_DIGITS = r"^(0\d+|\d+e\d{3,})$"
_MOSTLY = 0.9


def infer_columns(columns: Sequence[Cells], categorical: Collection[str]) -> dict[str, pa.Array]:
    """Each column as int64, float64 or text, or in the type that its file gave it."""
    for cells in columns:
        if cells.is_text and not cells.untyped and cells.name not in categorical:
            _refuse_quoted_fractions(cells)
    typed = {cells.name: as_numbers(cells, cells.name in categorical) for cells in columns}
    for cells in columns:
        if typed[cells.name] is None and cells.name not in categorical and _are_booleans(cells):
            typed[cells.name] = cells.numbers()
    # "NA" among text is a category, unless the file's numbers use it for "missing" too.
    literal = set() if columns[0].options.null is not None else set(AMBIGUOUS_NULLS)
    for cells in columns:
        if cells.untyped and (values := typed[cells.name]) is not None and values.null_count:
            spelled = pc.unique(cells.values.filter(values.is_null())).drop_null()
            literal -= {word.strip() for word in spelled.to_pylist()}
    return {
        cells.name: cells.text(literal) if typed[cells.name] is None else typed[cells.name]
        for cells in columns
    }


def as_numbers(cells: Cells, categorical: bool = False, advice: str = "") -> pa.Array | None:
    """The column's typed values, or None if it is text. A stray word among numbers is refused."""
    if not cells.untyped:
        return cells.values if cells.is_text else cells.ids() if categorical else cells.numbers()
    text = cells.with_points(cells.text())
    values, counts = pc.value_counts(text.drop_null()).flatten()
    if not len(values):
        return None if categorical else pa.nulls(len(text), pa.float64())

    def matching(pattern: str, candidates: pa.Array = values) -> pa.Array:
        return pc.match_substring_regex(candidates, pattern, ignore_case=True)

    is_number = matching(_NUMBER)
    if matching(_ID_OF_DIGITS).true_count and not matching(_FRACTION).true_count:
        return None
    if not matching(r"^-?\d+(\.0*)?$").false_count:
        digits = values.filter(matching(r"^-?\d{19,}$")).to_pylist()
        fits = all(len(value) <= 20 and -(2**63) <= int(value) < 2**63 for value in digits)
        return cells.ids() if fits else None
    if categorical:
        return None
    if not is_number.false_count:
        return cells.numbers()

    like_number = matching(_NUMBER, pc.replace_substring_regex(values, _DECORATION, ""))
    share_of_values = like_number.true_count / len(values)
    share_of_rows = pc.sum(counts.filter(like_number), min_count=0).as_py() / pc.sum(counts).as_py()
    if share_of_values >= 0.5 and max(share_of_values, share_of_rows) >= _MOSTLY:
        cells.refuse_any(
            among(text, values.filter(pc.invert(is_number)).to_pylist()),
            "is not a number, in a column of numbers. "
            + (advice or "Correct it, or see --null, --decimal, --categorical and --drop."),
        )
    return None


def _are_booleans(cells: Cells) -> bool:
    words = pc.ascii_lower(cells.text().drop_null().unique())
    return cells.untyped and not among(words, ("true", "false")).false_count


def _refuse_quoted_fractions(cells: Cells) -> None:
    """Whole numbers in quotes are usually ids, but "1.57" may be an amount or a version."""
    if not pc.match_substring_regex(cells.values.unique(), f"{_NUMBER}|^$").false_count:
        cells.refuse_any(
            pc.match_substring_regex(cells.values, _FRACTION),
            "is a number stored as text. Store numbers as numbers, or give --categorical.",
        )
