"""Working out which column is which in a regression that was trained elsewhere."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdtlr_export.errors import InputError
from gbdtlr_export.model import NumericTerm, Schema
from gbdtlr_export.training.design import NO_COLUMN, Design, coefficients_of
from gbdtlr_export.training.terms import Terms
from gbdtlr_export.training.trees import Trees

Leaf = tuple[int, int]
"""A tree's number, and the library's id for one of its leaves."""

_LEAF_NAME = re.compile(r"(.*?)(\d+)_(\d+)(?:\.0)?")
# The training range is not known, so values are clipped only where sums might overflow.
_FURTHEST = float(np.finfo(np.float32).max)
_GIVE_ENCODER = "Pass `encoder`: the fitted OneHotEncoder, or each tree's leaf ids in column order."


def read_layout(
    trees: Trees,
    linear: Any,
    encoder: Any,
    side: str | None,
    listed: Sequence[str | int] | None,
    num_leaves: int | None,
) -> Design:
    """See `GBDTLRClassifier.from_fitted`."""
    schema, forest, coefficients = trees.source.schema, trees.forest, coefficients_of(linear)
    names, width = list(getattr(linear, "feature_names_in_", ())), coefficients.shape[1]
    numbers = _numeric_columns(schema, names, width, side, listed)
    slots = np.setdiff1d(np.arange(width), list(numbers))
    if encoder is None:
        encoder = getattr(trees.estimator, "one_hot_encoder_", None)  # of RandomTreesEmbedding
    known = trees.index.pairs()
    if encoder is not None:
        places, count = _from_encoder(encoder, known, forest.tree_count)
    elif named := _from_names([names[slot] for slot in slots] if names else []):
        places, count = named, len(named)
    else:
        stride = num_leaves or _own_stride(trees)
        if forest.leaf_ids.max() >= stride:
            raise InputError(
                f"A tree has the leaf {forest.leaf_ids.max()}, past num_leaves={stride}."
            )
        places, count = (
            {leaf: leaf[0] * stride + leaf[1] for leaf in known},
            forest.tree_count * stride,
        )
    if count != len(slots):
        raise InputError(
            f"The regression has {width:,} columns, but the leaves take {count:,} and numeric "
            f"columns {len(numbers):,}. If original columns stand beside the leaves, say where "
            f"with numeric='before' or 'after', and which with `numeric_columns`. {_GIVE_ENCODER}"
        )
    if strays := places.keys() - set(known):
        tree, leaf = min(strays)
        raise InputError(
            f"The regression has a column for leaf {leaf} of tree {tree}, which these trees lack. "
            "Pass the trees that it was trained on, with trees numbered from 0."
        )
    if coefficients[:, np.delete(slots, list(places.values()))].any():
        raise InputError(
            f"The regression weighs columns at which these trees have no leaf. {_GIVE_ENCODER}"
        )
    columns = [NO_COLUMN, *(slots[places[leaf]] if leaf in places else NO_COLUMN for leaf in known)]
    for column in numbers:
        columns += [column, NO_COLUMN]
    terms = Terms(numbers=tuple(NumericTerm(at, -_FURTHEST, _FURTHEST) for at in numbers.values()))
    return Design(schema, forest, terms, np.array(columns), width)


def _numeric_columns(
    schema: Schema, names: list[str], width: int, side: str | None, listed: Sequence[Any] | None
) -> dict[int, int]:
    """For each of the regression's columns that is an original one, its place in the schema."""
    numeric = {schema.names[at]: at for at in schema.positions("numeric")}
    if side is None and listed is None:
        # LightGBM records "my column" as "my_column".
        found = (numeric.get(name, numeric.get(name.replace(" ", "_"))) for name in names)
        return {column: at for column, at in enumerate(found) if at is not None and schema.named}
    if side not in ("before", "after"):
        raise InputError(
            f"numeric is {side!r}. Say whether they are 'before' or 'after' the leaves."
        )
    keys: dict[Any, int] = {at: at for at in numeric.values()} | numeric
    if unknown := set(() if listed is None else listed) - keys.keys():
        raise InputError(
            f"`numeric_columns` lists {unknown.pop()!r}, which is no numeric column of the trees."
        )
    chosen = [keys[key] for key in (numeric if listed is None else listed)]
    return dict(enumerate(chosen, 0 if side == "before" else width - len(chosen)))


def _from_encoder(encoder: Any, known: list[Leaf], trees: int) -> tuple[dict[Leaf, int], int]:
    """Each leaf's place among the leaf columns, and how many of those there are."""
    is_listed = isinstance(encoder, Sequence | np.ndarray)
    if not (is_listed or (hasattr(encoder, "categories_") and hasattr(encoder, "drop_idx_"))):
        raise InputError(f"Cannot read leaves from this {type(encoder).__name__}. {_GIVE_ENCODER}")
    ids = encoder if is_listed else encoder.categories_
    if len(ids) != trees:
        raise InputError(
            f"The encoder covers {len(ids):,} trees, but there are {trees:,}. Give each tree's "
            "leaf ids in column order, with an empty list for a tree that the regression ignores."
        )
    try:
        listed = [[(tree, int(leaf)) for leaf in leaves] for tree, leaves in enumerate(ids)]
    except (TypeError, ValueError):
        raise InputError(
            f"The encoder holds values that are no leaf ids. {_GIVE_ENCODER}"
        ) from None
    groups = [[leaf] for leaves in listed for leaf in leaves]
    if not is_listed:
        groups = _encoded_groups(encoder, listed, known)
    return {leaf: place for place, group in enumerate(groups) for leaf in group}, len(groups)


def _encoded_groups(encoder: Any, listed: list[list[Leaf]], known: list[Leaf]) -> list[list[Leaf]]:
    """The leaves behind each column of a `OneHotEncoder`, which may pool some and drop one."""
    unseen: list[list[Leaf]] = [[] for _ in listed]
    if encoder.handle_unknown in ("infrequent_if_exist", "warn"):
        for leaf in set(known).difference(*listed):
            unseen[leaf[0]].append(leaf)
    infrequent = getattr(encoder, "infrequent_categories_", [None] * len(listed))
    groups = []
    for tree, leaves in enumerate(listed):
        rare = [] if infrequent[tree] is None else [(tree, int(leaf)) for leaf in infrequent[tree]]
        own = [[leaf] for leaf in leaves if leaf not in rare] + (
            [rare + unseen[tree]] if rare else []
        )
        dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[tree]
        groups += [group for group in own if dropped is None or leaves[dropped] not in group]
    return groups


def _from_names(names: list[str]) -> dict[Leaf, int]:
    """Empty if no name is a leaf's."""
    matches = [_LEAF_NAME.fullmatch(name) for name in names]
    if not (found := [match for match in matches if match]):
        return {}
    prefix, _ = Counter(match[1] for match in found).most_common(1)[0]
    for name, match in zip(names, matches, strict=True):
        if not match or match[1] != prefix:
            raise InputError(
                f"The regression's column {name!r} is neither a leaf, like {prefix}3_17, nor a "
                "numeric column of the trees. If they were trained without names, pass `example`."
            )
    return {(int(match[2]), int(match[3])): place for place, match in enumerate(found)}


def _own_stride(trees: Trees) -> int:
    recorded = trees.own_model.metadata["parameters"] if trees.own_model else {}
    if not (stride := recorded.get("num_leaves") or getattr(trees.estimator, "num_leaves", None)):
        raise InputError(
            "Cannot tell which column of the regression is which leaf. If leaves lie at "
            f"tree * num_leaves + leaf, pass `num_leaves`. Otherwise: {_GIVE_ENCODER}"
        )
    return int(stride)
