"""LightGBM's text format, read and checked without LightGBM."""

import json
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr_export.importers.category_codes import codes_in_bitset
from gbdtlr_export.importers.refusals import UPGRADE, refusal, refuse_unknown
from gbdtlr_export.model.arrays import Array, are_offsets
from gbdtlr_export.model.checks import require, require_within_limit

_VERSIONS = ("v2", "v3", "v4")
_HEADER_KEYS = {
    *("tree", "version", "num_class", "num_tree_per_iteration", "label_index", "max_feature_idx"),
    *("objective", "average_output", "feature_names", "monotone_constraints", "feature_infos"),
    "tree_sizes",
}
_TREE_KEYS = {
    *("Tree", "num_leaves", "num_cat", "split_feature", "split_gain", "threshold", "decision_type"),
    *("left_child", "right_child", "leaf_value", "leaf_weight", "leaf_count", "internal_value"),
    *("internal_weight", "internal_count", "cat_boundaries", "cat_threshold", "shrinkage"),
    *("is_linear", "leaf_const", "num_features", "leaf_features", "leaf_coeff"),
}
_END_OF_TREES = re.compile(r"^(end of trees|feature importances:)$", re.MULTILINE)
_PANDAS = "pandas_categorical:"
_NOT_IN_A_NUMBER = re.compile(r"[^-+0-9.e infa]")


@dataclass(frozen=True)
class TextTree:
    """Arrays by split, then by leaf. A negative child `c` is leaf `~c`."""

    feature: Array
    threshold: Array
    decision_type: Array
    left: Array
    right: Array
    gains: Array
    values: Array
    counts: Array
    sets: list[Array]
    is_linear: bool


@dataclass(frozen=True)
class ModelText:
    """The parts of a model file.

    Attributes
    ----------
    infos
        For each column: "[low:high]", its category codes joined by colons, or "none" if unused.
    pandas_categories
        The categories of each pandas category column, in the order of the columns.
    """

    version: str
    names: list[str]
    infos: list[str]
    objective: list[str]
    outputs: int
    is_averaged: bool
    trees: list[TextTree]
    monotone: list[int]
    parameters: dict[str, str]
    pandas_categories: list[list[Any]]


def parse(text: str) -> ModelText:
    _check_limits(text)
    end = _END_OF_TREES.search(text)
    require(end, "it ends before its last tree does")
    assert end is not None
    head, *blocks = re.split(r"^(?=Tree=)", text[: end.start()], flags=re.MULTILINE)
    header = _fields(head)
    if (version := header.get("version", "v2")) not in _VERSIONS:
        raise refusal(f"a LightGBM model of format {version[:20]!r}", UPGRADE)
    refuse_unknown("a LightGBM model whose header has", header, _HEADER_KEYS)
    if "tree_sizes" in header:
        _check_sizes(_numbers(header, "tree_sizes", np.int64), blocks)

    # Names may hold tabs and no-break spaces.
    names, infos = header["feature_names"].split(" "), header["feature_infos"].split(" ")
    width, outputs = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    require(len(names) == len(infos) == width, "it does not describe each column once")
    require_within_limit("columns", width)
    require_within_limit("outputs", outputs)
    require(outputs == int(header["num_class"]) > 0, "it does not have a tree per class")
    require(blocks and len(blocks) % outputs == 0, "its trees do not fill whole iterations")
    trees = [_tree(_fields(block), number, width) for number, block in enumerate(blocks)]
    objective = header.get("objective", "custom").split(" ")
    is_averaged = "average_output" in header
    monotone = list(map(int, header.get("monotone_constraints", "").split()))
    are_signs = len(monotone) in (0, width) and set(monotone) <= {-1, 0, 1}
    require(are_signs, "its monotone constraints are not a sign for each column")
    return ModelText(
        version, names, infos, objective, outputs, is_averaged, trees, monotone, *_tail(text, end)
    )


def _check_limits(text: str) -> None:
    """Ahead of the trees, which take minutes to read where there are that many."""
    require_within_limit("trees", text.count("\nTree="))
    leaves = re.findall(r"\nnum_leaves=(\d{1,9})\n", text)
    splits = sum(map(int, leaves)) - len(leaves)
    if splits < len(text):  # Otherwise it is damaged, which reading the tree will show.
        require_within_limit("splits", splits)


def _check_sizes(sizes: Array, blocks: list[str]) -> None:
    found = [len(block) for block in blocks]
    # Files with no "end of trees" have one more blank line in its place.
    require(
        len(sizes) == len(found) > 0
        and (sizes[:-1] == found[:-1]).all()
        and found[-1] - sizes[-1] in (0, 1),
        "its trees do not have the sizes that its `tree_sizes` line states (if you edited them on "
        "purpose, delete that line)",
    )


def _fields(block: str) -> dict[str, str]:
    pairs = [line.partition("=")[::2] for line in block.split("\n") if line]
    fields = dict(pairs)
    require(len(fields) == len(pairs), "a line is repeated")
    return fields


def _numbers(fields: dict[str, str], key: str, dtype: Any, count: int | None = None) -> Array:
    text = fields.get(key, "") if count == 0 else fields[key]
    require(not _NOT_IN_A_NUMBER.search(text), f"{key} holds something other than numbers")
    numbers = np.array(text.split(), dtype)
    require(count in (None, len(numbers)), f"{key} has {len(numbers)} entries, not {count}")
    return numbers


def _tree(fields: dict[str, str], number: int, width: int) -> TextTree:
    require(fields["Tree"] == str(number), f"tree {number} is not there")
    refuse_unknown("a LightGBM tree with", fields, _TREE_KEYS)
    leaves = int(fields["num_leaves"])
    values = _numbers(fields, "leaf_value", np.float64, leaves)
    feature, kinds, left, right = (
        _numbers(fields, key, np.int64, leaves - 1)
        for key in ("split_feature", "decision_type", "left_child", "right_child")
    )
    require(((feature >= 0) & (feature < width)).all(), "a split reads a column that is not there")
    refuse_unknown("a LightGBM tree with the decision_type", kinds.tolist(), range(12))
    if leaves > 1:
        every_node = np.delete(np.arange(-leaves, leaves - 1), leaves)
        children = np.sort(np.append(left, right))
        require((children == every_node).all(), f"the nodes of tree {number} do not form a tree")

    def statistic(key: str, count: int) -> Array:
        found = _numbers(fields, key, np.float64, count) if fields.get(key) else np.zeros(count)
        return np.nan_to_num(found, posinf=0, neginf=0)

    threshold = _numbers(fields, "threshold", np.float64, leaves - 1)
    sets = _sets(fields)
    is_set = np.isin(threshold[kinds & 1 == 1], np.arange(len(sets))) if sets else kinds & 1 == 0
    require(is_set.all(), "a split's set of categories is not there")
    require((kinds & 1).sum() == len(sets), "a tree does not have a set per categorical split")
    gains, counts = statistic("split_gain", leaves - 1), statistic("leaf_count", leaves)
    is_linear = fields.get("is_linear", "0") != "0" or "leaf_coeff" in fields
    return TextTree(feature, threshold, kinds, left, right, gains, values, counts, sets, is_linear)


def _sets(fields: dict[str, str]) -> list[Array]:
    if (count := int(fields["num_cat"])) == 0:
        return []
    bounds = _numbers(fields, "cat_boundaries", np.int64, count + 1)
    words = _numbers(fields, "cat_threshold", "<u4")
    require(are_offsets(bounds, len(words)), "its sets do not cover cat_threshold")
    return [codes_in_bitset(words[bounds[at] : bounds[at + 1]]) for at in range(count)]


def _tail(text: str, end: re.Match[str]) -> tuple[dict[str, str], list[list[Any]]]:
    """The parameters and the pandas categories. A cut here would silently lose the latter."""
    tail = text[end.start() :].rstrip()
    last = tail.rpartition("\n")[2]
    categories: list[list[Any]] = []
    if last.startswith(_PANDAS):
        categories = json.loads(last.removeprefix(_PANDAS)) or []
        are_lists = isinstance(categories, list) and all(isinstance(c, list) for c in categories)
        require(are_lists, "its pandas categories are not lists")
    else:
        predates_parameters = end[0] != "end of trees" and re.fullmatch(r"\S+=\d+", last)
        is_whole = last in (end[0], "end of parameters", "end of parser") or predates_parameters
        require(is_whole and tail.count(_PANDAS) == 0, "its last section is not complete")
    return dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE)), categories
