"""The orders in which people lay out one-hot leaves as a regression's columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from gbdtlr_export.errors import InputError

Leaf = tuple[int, int]
"""A tree's number, and the library's id for one of its leaves."""

GIVE_ENCODER = "Pass `encoder`: the fitted OneHotEncoder, or each tree's leaf ids in column order."
_LEAF_NAME = re.compile(r"(.*?)(\d+)_(\d+)(?:\.0)?")


class Layout(NamedTuple):
    """Each leaf's place among the `width` columns that hold leaves."""

    description: str
    places: dict[Leaf, int]
    width: int


def by_id(leaves: list[Leaf]) -> Layout:
    """What a `OneHotEncoder` makes if it has seen every leaf."""
    places = {leaf: place for place, leaf in enumerate(sorted(leaves))}
    return Layout("a column for each leaf, by tree and then by leaf id", places, len(places))


def strided(leaves: list[Leaf], stride: int, shift: int) -> Layout:
    """`tree * stride + leaf + shift`, which wraps around as a negative index does."""
    width, largest = (leaves[-1][0] + 1) * stride, max(leaf for _, leaf in leaves)
    if largest + min(shift, 0) >= stride or stride == 0:
        raise InputError(f"A tree has the leaf {largest}, past num_leaves={stride}.")
    places = {(tree, leaf): (tree * stride + leaf + shift) % width for tree, leaf in leaves}
    return Layout(f"num_leaves={stride} with shift={shift}", places, width)


def of_encoder(encoder: Any, leaves: list[Leaf], best_tree_count: int | None = None) -> Layout:
    """The columns of a `OneHotEncoder`, or of a list of each tree's leaf ids.

    It covers every tree, or those up to the best iteration.
    """
    is_listed = isinstance(encoder, Sequence | np.ndarray)
    if not (is_listed or (hasattr(encoder, "categories_") and hasattr(encoder, "drop_idx_"))):
        raise InputError(f"Cannot read leaves from this {type(encoder).__name__}. {GIVE_ENCODER}")
    ids, trees = encoder if is_listed else encoder.categories_, leaves[-1][0] + 1
    if len(ids) == best_tree_count:
        leaves = [leaf for leaf in leaves if leaf[0] < len(ids)]
    elif len(ids) != trees:
        raise InputError(
            f"The encoder covers {len(ids):,} trees, but there are {trees:,}. Give each tree's "
            "leaf ids in column order, with an empty list for a tree that the regression ignores."
        )
    try:
        listed = [[(tree, int(leaf)) for leaf in own] for tree, own in enumerate(ids)]
    except (TypeError, ValueError):
        raise InputError(f"The encoder holds values that are no leaf ids. {GIVE_ENCODER}") from None
    groups = [[leaf] for own in listed for leaf in own]
    if not is_listed:
        groups = _encoded_groups(encoder, listed, leaves)
    places = {leaf: place for place, group in enumerate(groups) for leaf in group}
    return Layout("the encoder's order", places, len(groups))


def leaf_prefix(names: Iterable[str]) -> str | None:
    """What most often comes before the two numbers, among the names that end like a leaf's."""
    prefixes = Counter(match[1] for match in map(_LEAF_NAME.fullmatch, names) if match)
    return prefixes.most_common(1)[0][0] if prefixes else None


def numbers_in(names: list[str]) -> list[tuple[int, int]]:
    """The two numbers that end each name, as in `gbdt_leaf_3_17`. Empty if no name ends so."""
    if (prefix := leaf_prefix(names)) is None:
        return []
    pairs = []
    for name in names:
        if not (match := _LEAF_NAME.fullmatch(name)) or match[1] != prefix:
            raise InputError(
                f"The regression's column {name!r} is neither a leaf, like {prefix}3_17, nor a "
                "numeric column of the trees, nor a value that they know, like site_news. If they "
                "were trained without names, pass `example`."
            )
        pairs.append((int(match[2]), int(match[3])))
    return pairs


def of_names(
    pairs: list[tuple[int, int]], swapped: bool = False, first_tree: int = 0, first_leaf: int = 0
) -> Layout:
    """One reading of the numbers in names. By default: the tree, then the leaf, both from 0."""
    leaves = [(b, a) if swapped else (a, b) for a, b in pairs]
    places = {(tree - first_tree, leaf - first_leaf): at for at, (tree, leaf) in enumerate(leaves)}
    parts = [f"tree (from {first_tree})", f"leaf (from {first_leaf})"][:: -1 if swapped else 1]
    return Layout(f"names that end in {' and '.join(parts)}", places, len(places))


def every_reading(pairs: list[tuple[int, int]]) -> list[Layout]:
    return [of_names(pairs, *reading) for reading in product((False, True), (0, 1), (0, 1))]


def rival_readings(pairs: list[tuple[int, int]]) -> list[Layout]:
    """The readings that are as likely as the default one, if they fit the trees.

    A tree's columns usually stand together, which shows which number is the tree. Leaves counted
    from 1 are no rival: the default reading would then name a leaf that the tree lacks.
    """
    runs = [number for number, _ in groupby(first for first, _ in pairs)]
    stand_together = len(runs) == len(set(runs))
    return [of_names(pairs, first_tree=1), *([] if stand_together else [of_names(pairs, True)])]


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
        own = [[leaf] for leaf in leaves if leaf not in rare]
        own += [rare + unseen[tree]] if rare else []
        dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[tree]
        groups += [group for group in own if dropped is None or leaves[dropped] not in group]
    return groups
