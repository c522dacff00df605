"""Giving untyped text the types that it had before it was saved, where there is no model to ask.

What kind of feature each type makes is then `infer_schema`'s to say, as for a table from Python.
"""

from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr_export.inputs.from_files.file_columns import (
    AMBIGUOUS_NULLS,
    NUMBER_OR_BOOLEAN,
    FileColumn,
    among,
)
from gbdtlr_export.inputs.inference import FRACTION, NUMBER
from gbdtlr_export.model.schema import SMALLEST_ID

# What spreadsheets and ledgers put in a number: "$1,200", "5%", "1'200", "(3.50)", "3.50-".
_DECORATION = r"[,;'%()\p{Sc}\p{Zs}\s\x{2019}]|^\p{Pd}|\p{Pd}$"
# Zero-padded, or a hash whose "exponent" no float could have.
_ID_OF_DIGITS = r"^(0\d+|\d+e\d{3,})$"
_MOSTLY = 0.9
_ADVICE = "Correct it, or see --null, --decimal, --categorical and --drop."


def typed_columns(columns: Sequence[FileColumn], categorical: Collection[str]) -> pa.Table:
    """The columns as integers, floats, booleans or text. Those that have a type keep it."""
    for cells in columns:
        cells.refuse_times()
    typed = {cells.name: typed_or_none(cells, cells.name in categorical) for cells in columns}
    # "NA" among text is a category, unless the file's numbers use it for "missing" too.
    literal = set(AMBIGUOUS_NULLS if columns[0].notation.null is None else ())
    for cells in columns:
        if cells.untyped and (values := typed[cells.name]) is not None and values.null_count:
            spelled = pc.unique(cells.values.filter(values.is_null())).drop_null()
            literal -= {word.strip() for word in spelled.to_pylist()}
    return pa.table(
        {c.name: c.text(literal) if typed[c.name] is None else typed[c.name] for c in columns}
    )


def typed_alone(cells: FileColumn, categorical: bool = False, advice: str = _ADVICE) -> pa.Array:
    """The values of a column that is no feature, such as the labels."""
    values = typed_or_none(cells, categorical, advice)
    return cells.text(AMBIGUOUS_NULLS) if values is None else values


def typed_or_none(cells: FileColumn, categorical: bool, advice: str = _ADVICE) -> pa.Array | None:
    """The typed values, or None for untyped text that stays text. Refuses a word among numbers."""
    if not cells.untyped:
        if not pa.types.is_decimal(cells.values.type):
            return cells.values
        return cells.ids() if categorical or cells.values.type.scale == 0 else cells.numbers()
    text = cells.number_text()
    values, counts = pc.value_counts(text.drop_null()).flatten()
    if not len(values):
        return None if categorical else pa.nulls(len(text), pa.float64())

    def matching(pattern: str, candidates: pa.Array = values) -> pa.Array:
        return pc.match_substring_regex(candidates, pattern, ignore_case=True)

    if matching(_ID_OF_DIGITS).true_count and not matching(FRACTION).true_count:
        return None
    if not matching(r"^-?\d+(\.0*)?$").false_count:
        long = values.filter(matching(r"^-?\d{19,}$")).to_pylist()
        fits = all(len(value) <= 20 and SMALLEST_ID <= int(value) < 2**64 for value in long)
        return cells.ids() if fits else None
    if categorical:
        return None
    if not matching("^(true|false)$").false_count:
        return cells.numbers().cast(pa.bool_())
    is_number = matching(NUMBER_OR_BOOLEAN)
    if not is_number.false_count:
        return cells.numbers()

    like_number = matching(NUMBER, pc.replace_substring_regex(values, _DECORATION, ""))
    share_of_values = like_number.true_count / len(values)
    share_of_rows = pc.sum(counts.filter(like_number), min_count=0).as_py() / pc.sum(counts).as_py()
    if share_of_values >= 0.5 and max(share_of_values, share_of_rows) >= _MOSTLY:
        cells.refuse_any(
            among(text, values.filter(pc.invert(is_number)).to_pylist()),
            f"is not a number, in a column of numbers. {advice}",
        )
    return None
