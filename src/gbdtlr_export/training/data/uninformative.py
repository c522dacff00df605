"""Finding the columns that can tell nothing, so that no caller has to send them."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import chi2_contingency, kruskal
from scipy.stats.contingency import crosstab

from gbdtlr_export.errors import listed, quoted
from gbdtlr_export.model import Schema
from gbdtlr_export.model.arrays import Array
from gbdtlr_export.training.data.labelled_rows import Rows

log = logging.getLogger(__name__)

# Fewer whole numbers could all differ by chance.
_FEWEST_ROW_IDS = 100
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid)|index|row([\W_]?num(ber)?)?|unnamed: 0|)|.*[a-z]I[dD]"
)
_BY_CHANCE, _STRETCHES = 1e-4, 16


def may_name_columns(trees: Any) -> bool:
    """Whether a parameter of the trees may refer to columns, which must then keep their places.

    Libraries take such lists as sequences, mappings, text such as "1,0,-1", or JSON files.
    """
    given = trees.get_params().values() if hasattr(trees, "get_params") else ()
    return any(
        re.search(r"^[\[(\s-]*\d|\.json$", value)
        if isinstance(value, str)
        else isinstance(value, Iterable)
        for value in given
    )


def row_ids(schema: Schema, rows: Rows) -> dict[int, str]:
    """The numeric columns that only number the rows. Ask before any rows are sampled away."""
    return {
        at: "a row id"
        for at in schema.positions("numeric")
        if _is_row_id(schema.names[at], rows.values[:, at], rows.labels)
    }


def _is_row_id(name: str, values: Array, labels: Array) -> bool:
    """Amounts and times can all differ too, so it must be called an id, or count the rows."""
    if len(values) < _FEWEST_ROW_IDS or not np.isfinite(values).all():
        return False
    is_called_id = _ID_NAME.fullmatch(name) is not None
    if not (is_called_id or values.max() == values.min() + len(values) - 1):
        return False
    if (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    return is_called_id or not _goes_with_labels(values - values.min(), labels)


def _goes_with_labels(places: Array, labels: Array) -> bool:
    """Whether the labels follow a count: all along it, as a rank, or in stretches, as a season."""
    by_class = (places[labels == label] for label in np.unique(labels))
    by_stretch = crosstab(places * _STRETCHES // len(places), labels).count
    tests = kruskal(*by_class), chi2_contingency(by_stretch)
    return any(test.pvalue <= _BY_CHANCE for test in tests)


def unvarying(schema: Schema, rows: Rows) -> dict[int, str]:
    """The columns that read alike in every row, once rare categories are pooled."""
    found = {}
    for at, column in enumerate(schema.columns):
        values = rows.values[:, at]
        if np.isnan(values[0]) and np.isnan(values).all():
            found[at] = "always missing"
        elif (values == values[0]).all():
            is_pooled = column.kind != "numeric" and not column.vocabulary
            found[at] = "no value occurs twice" if is_pooled else "one value"
    return found


def without_columns(
    reasons: Mapping[int, str], schema: Schema, rows: Rows, validation: Rows | None
) -> tuple[Schema, Rows, Rows | None]:
    """Leave these columns out, and say why. If there would be none left, all stay."""
    kept = [at for at in range(len(schema.columns)) if at not in reasons]
    if not (reasons and kept):
        return schema, rows, validation
    columns = listed([f"{quoted(schema.names[at])} ({why})" for at, why in reasons.items()], str)
    log.warning("Leaving out what can tell nothing, and callers need not send: %s", columns)
    return (
        replace(schema, columns=tuple(schema.columns[at] for at in kept)),
        replace(rows, values=rows.values[:, kept]),
        None if validation is None else replace(validation, values=validation.values[:, kept]),
    )
