"""XGBoost's model document, from JSON or UBJSON, read and checked without XGBoost."""

import json
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from gbdtlr_export.importers.category_codes import codes_by_column
from gbdtlr_export.importers.refusals import refusal, refuse_unknown
from gbdtlr_export.lazy import lazy
from gbdtlr_export.model import float32
from gbdtlr_export.model.arrays import Array, are_offsets, offsets_of
from gbdtlr_export.model.checks import require, require_within_limit
from gbdtlr_export.model.codes import FLOAT32_CODES

_DELETED = 2**31 - 1  # as a node's column

# The fields that releases 1.0 to 3.4 write, by the part of the document that holds them.
_FIELDS = {
    "file": "learner version",
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param "
    "objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "gradient_booster": "gbtree model name weight_drop",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type values",
    "tree": "base_weights categories categories_nodes categories_segments categories_sizes "
    "default_left id leaf_child_counts leaf_weights left_children loss_changes parents "
    "right_children split_conditions split_indices split_type sum_hessian tree_param",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
}


@dataclass(frozen=True)
class DocumentTree:
    """Arrays by node, pruned ones included. `sets` holds the codes that go right."""

    left: Array
    right: Array
    feature: Array
    condition: Array
    default_left: Array
    sets: dict[int, Array]
    values: Array
    gains: Array
    hessians: Array


@dataclass(frozen=True)
class Document:
    """The parts of a model file.

    Attributes
    ----------
    encodings
        XGBoost's own record of each column's categories.
    wrapper_settings
        What a scikit-learn wrapper recorded, if one saved the file.
    best_trees
        How many trees there were at the best iteration of early stopping; otherwise all of them.
    """

    version: tuple[int, ...]
    width: int
    names: list[str] | None
    types: list[str]
    encodings: list[dict[str, Any]]
    objective: str
    outputs: int
    base_score: Array
    trees: list[DocumentTree]
    tree_outputs: Array
    tree_weights: Array
    is_dart: bool
    wrapper_settings: dict[str, Any] | None
    best_trees: int

    @lazy
    def listed_codes(self) -> dict[int, Array]:
        """For each column with categorical splits, the codes that any of them lists."""
        return codes_by_column(
            (tree.feature[node], codes) for tree in self.trees for node, codes in tree.sets.items()
        )

    def up_to_best_iteration(self) -> "Document":
        kept = self.best_trees
        require(0 < kept <= len(self.trees), "its best iteration is not one of its rounds")
        return replace(
            self,
            trees=self.trees[:kept],
            tree_outputs=self.tree_outputs[:kept],
            tree_weights=self.tree_weights[:kept],
        )


def check_limits(data: bytes) -> None:
    """Refuse a document by its own counts, since decoding a large one takes minutes."""

    def counts(key: bytes) -> list[int]:
        # A count is text: after JSON's colon, or after UBJSON's length.
        form = key + rb'(?:"\s*:\s*"|SL\0{7}.|S[iU].)(\d{1,10})'
        return list(map(int, re.findall(form, data, re.DOTALL)))

    nodes = counts(b"num_nodes")
    require_within_limit("trees", len(nodes))
    splits = (sum(nodes) - sum(counts(b"num_deleted")) - len(nodes)) // 2
    if splits < len(data):  # Otherwise it is damaged, which reading the tree will show.
        require_within_limit("splits", splits)


def release_of(document: dict[str, Any]) -> tuple[int, ...]:
    """The release of XGBoost that wrote a document."""
    return tuple(whole_numbers(document, "version", 3, 0, 1000).tolist())


def parse(document: dict[str, Any]) -> Document:
    learner = document["learner"]
    booster, settings = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise refusal(f"the XGBoost booster {str(booster['name'])[:20]!r}", "Train a gbtree model.")
    model = booster["gbtree"]["model"] if booster["name"] == "dart" else booster["model"]
    _refuse_unknown_fields(
        file=document,
        learner=learner,
        learner_model_param=settings,
        gradient_booster=booster,
        model=model,
        gbtree_model_param=model["gbtree_model_param"],
        cats=model.get("cats", {}),
    )
    width = int(settings["num_feature"])
    outputs = max(int(settings["num_class"]), int(settings.get("num_target", 1)), 1)
    require_within_limit("columns", width)
    require_within_limit("outputs", outputs)
    names, types = learner.get("feature_names", []), learner.get("feature_types", [])
    encodings = model.get("cats", {}).get("enc", [])
    for listed in (names, types, encodings):
        require(type(listed) is list and len(listed) in (0, width), "a column is not described")
    if encodings:
        _check_index(model["cats"])

    trees = [_tree(tree, number, width, outputs) for number, tree in enumerate(model["trees"])]
    require(len(trees) == int(model["gbtree_model_param"]["num_trees"]), "a tree is not there")
    tree_outputs = whole_numbers(model, "tree_info", len(trees), 0, outputs)
    if "iteration_indptr" in model:
        rounds = whole_numbers(model, "iteration_indptr", None, 0, len(trees) + 1)
        are_even = len(set(np.diff(rounds))) <= 1
        require(are_offsets(rounds, len(trees)) and are_even, "its rounds do not cover its trees")
    # Release 3.3 moved dart's weights into the model.
    holder = booster if booster["name"] == "dart" else model
    has_weights = holder is booster or holder.get("weight_drop")
    weights = _floats(holder, "weight_drop", len(trees)) if has_weights else np.ones(len(trees))
    base_score = float32.rounded([float(v) for v in settings["base_score"].strip("[]").split(",")])
    require(len(base_score) in (1, outputs), "it does not have a base score per output")
    objective = learner["objective"]["name"]
    require(type(objective) is str, "its objective has no name")
    attributes = learner.get("attributes", {})
    wrapper_settings = json.loads(attributes.get("scikit_learn", "null"))
    return Document(
        version=release_of(document),
        width=width,
        # Two columns of one name can only be told by position.
        names=names if len(set(names)) == width else None,
        types=types,
        encodings=encodings,
        objective=objective,
        outputs=outputs,
        base_score=base_score,
        trees=trees,
        tree_outputs=tree_outputs,
        tree_weights=weights,
        is_dart=bool(has_weights),
        wrapper_settings=wrapper_settings,
        best_trees=_best_trees(model, (wrapper_settings or {}) | attributes, outputs),
    )


def _refuse_unknown_fields(**parts: dict[str, Any]) -> None:
    for name, part in parts.items():
        refuse_unknown(f"an XGBoost model whose {name} has", part.keys(), _FIELDS[name].split())


def _best_trees(model: dict[str, Any], recorded: dict[str, Any], outputs: int) -> int:
    if recorded.get("best_iteration") is None:
        return len(model["trees"])
    rounds = int(recorded["best_iteration"]) + 1
    if starts := model.get("iteration_indptr"):
        return rounds * int(starts[1])
    if parallel_trees := model["gbtree_model_param"].get("num_parallel_tree"):
        return rounds * int(parallel_trees) * outputs
    # Releases before 1.6 do not record how many trees a round has.
    return int(recorded.get("best_ntree_limit") or rounds) * outputs


def _check_index(cats: dict[str, Any]) -> None:
    """XGBoost finds a category by binary search in `sorted_idx`, so that must be in order."""
    order = whole_numbers(cats, "sorted_idx", None, 0, FLOAT32_CODES).tolist()
    bounds = whole_numbers(cats, "feature_segments", len(cats["enc"]) + 1, 0, len(order) + 1)
    require(are_offsets(bounds, len(order)), "its categories do not fit their index")
    for stored, (start, end) in zip(cats["enc"], pairwise(bounds), strict=True):
        _refuse_unknown_fields(enc=stored)
        require_within_limit("categories in one column", end - start)
        if "type" in stored:
            keys = stored["values"]
            is_plain = min(keys, default=0) >= 0 or stored["type"] % 2
        else:
            is_plain = (text := text_bytes(stored)).isascii()
            keys = [text[first:last] for first, last in pairwise(stored["offsets"])]
        places = order[start:end]
        require(sorted(places) == list(range(len(keys))), "its categories do not fit their index")
        # How text beyond ASCII and ids beyond 63 bits sort depends on the release.
        if is_plain:
            require([keys[at] for at in places] == sorted(keys), "a category is out of order")


def text_bytes(stored: dict[str, Any]) -> bytes:
    """A column's categories, end to end."""
    return whole_numbers(stored, "values", None, -128, 256).astype(np.uint8).tobytes()


def whole_numbers(holder: Any, key: str, count: int | None, low: int, end: int) -> Array:
    """`holder[key]`: a list of integers in `range(low, end)`, `count` long if that is given."""
    numbers = _flat(holder, key, count, {int, bool}, np.int64)
    require(((numbers >= low) & (numbers < end)).all(), f"{key} has an entry out of range")
    return numbers


def _floats(holder: Any, key: str, count: int | None) -> Array:
    # The file has short decimals, which are exact only once they are rounded back.
    return float32.rounded(_flat(holder, key, count, {float}, np.float64))


def _flat(holder: Any, key: str, count: int | None, types: set[type], dtype: Any) -> Array:
    listed = holder[key]
    are_numbers = type(listed) is list and types.issuperset(map(type, listed))
    require(are_numbers, f"{key} is not a list of numbers")
    require(count in (None, len(listed)), f"{key} has {len(listed)} entries, not {count}")
    return np.array(listed, dtype)


def _tree(tree: dict[str, Any], number: int, width: int, outputs: int) -> DocumentTree:
    settings = tree["tree_param"]
    _refuse_unknown_fields(tree=tree, tree_param=settings)
    nodes, per_leaf = int(settings["num_nodes"]), int(settings["size_leaf_vector"]) or 1
    require(tree["id"] == number and per_leaf in (1, outputs), f"tree {number} is out of place")
    left, right = (
        whole_numbers(tree, f"{s}_children", nodes, -1, nodes) for s in ("left", "right")
    )
    is_split = left >= 0
    columns = whole_numbers(tree, "split_indices", nodes, 0, 2**32)
    feature = np.where(is_split, columns, 0)
    require((feature < width).all(), "a split reads a column that is not there")
    parents, splits = whole_numbers(tree, "parents", nodes, -1, 2**32), np.flatnonzero(is_split)
    is_linked = (parents[left[splits]] == splits) & (parents[right[splits]] == splits)
    # Every node must be the root, a split's child, or one that pruning deleted.
    # Release 1.0 does not count those, but marks them as later ones do.
    deleted = settings.get("num_deleted", np.count_nonzero(columns == _DELETED))
    reached = 2 * len(splits) + 1 + int(deleted)
    require(is_linked.all() and reached == nodes, f"the nodes of tree {number} do not form a tree")

    values = condition = _floats(tree, "split_conditions", nodes)
    if per_leaf > 1 and "leaf_weights" in tree:
        by_leaf = _floats(tree, "leaf_weights", (nodes - len(splits)) * per_leaf)
        is_numbered = np.sort(right[~is_split]) == np.arange(nodes - len(splits))
        require(is_numbered.all(), "a leaf has no values")
        values = by_leaf.reshape(-1, per_leaf)[np.where(is_split, 0, right)]
    elif per_leaf > 1:
        values = _floats(tree, "base_weights", nodes * per_leaf).reshape(-1, per_leaf)

    def statistic(key: str) -> Array:
        found = _floats(tree, key, nodes) if key in tree else np.zeros(nodes)
        return np.nan_to_num(found, posinf=0, neginf=0)

    return DocumentTree(
        left=left,
        right=right,
        feature=feature,
        condition=condition,
        default_left=whole_numbers(tree, "default_left", nodes, 0, 2) == 1,
        sets=_sets(tree, is_split),
        values=values,
        gains=statistic("loss_changes"),
        hessians=statistic("sum_hessian"),
    )


def _sets(tree: dict[str, Any], is_split: Array) -> dict[int, Array]:
    if "split_type" not in tree and "categories" not in tree:
        return {}
    kinds = whole_numbers(tree, "split_type", len(is_split), 0, 256)
    refuse_unknown("an XGBoost tree with the split_type", kinds.tolist(), (0, 1))
    nodes = np.flatnonzero(kinds).tolist()
    bounds = offsets_of(whole_numbers(tree, "categories_sizes", len(nodes), 0, FLOAT32_CODES))
    codes = whole_numbers(tree, "categories", bounds[-1], 0, FLOAT32_CODES)
    require(
        tree["categories_nodes"] == nodes and tree["categories_segments"] == bounds[:-1].tolist(),
        "a tree does not have a set per categorical split",
    )
    spans = zip(nodes, pairwise(bounds), strict=True)
    return {node: codes[start:end] for node, (start, end) in spans if is_split[node]}
