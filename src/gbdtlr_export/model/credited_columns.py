"""Among which columns a keyed table's contribution is divided."""

from collections.abc import Sequence

import numpy as np

from gbdtlr_export.model.arrays import Array, offsets_of
from gbdtlr_export.model.model import Model

# A section of (table, part) pairs: parts of keys to which the training library gives no credit.
UNCREDITED_PARTS = "uncredited_parts"


def credited_columns(model: Model) -> list[tuple[int, ...]]:
    """For each table, the ascending columns of its key."""
    pairs = model.sections.get(UNCREDITED_PARTS)
    left_out = set() if pairs is None or pairs.ndim != 2 else set(map(tuple, pairs.tolist()))
    found = []
    for number, table in enumerate(model.tables):
        parts = [part for at, part in enumerate(table.parts) if (number, at) not in left_out]
        found.append(tuple(sorted({part.feature.column for part in parts or table.parts})))
    return found


def merged_credit(models: Sequence[Model]) -> dict[str, Array]:
    """The section, if any is needed, for a model that has the tables of each of these in turn."""
    starts = offsets_of([len(model.tables) for model in models])
    pairs = [
        np.add(model.sections[UNCREDITED_PARTS], (start, 0), dtype=np.int32)
        for model, start in zip(models, starts.tolist(), strict=False)
        if UNCREDITED_PARTS in model.sections
    ]
    return {UNCREDITED_PARTS: np.vstack(pairs)} if pairs else {}
