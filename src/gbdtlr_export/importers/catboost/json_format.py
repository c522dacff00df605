"""Reading the JSON that CatBoost's `save_model` writes."""

import json
from typing import Any

import numpy as np

from gbdtlr_export.importers.catboost.document import (
    COUNTER_KINDS,
    NAN_TREATMENTS,
    NO_KEY,
    CategoryColumn,
    Counter,
    Document,
    DocumentTree,
    NumberColumn,
    Reading,
    Tally,
    check_depths,
    refuse_text,
    symmetric_tree,
)
from gbdtlr_export.importers.refusals import refusal, refuse_unknown
from gbdtlr_export.model import float32
from gbdtlr_export.model.checks import require

_COLUMN = ("feature_id", "feature_name", "feature_index", "flat_feature_index")
_FIELDS = {
    "model": "ctr_data features_info model_info oblivious_trees trees scale_and_bias",
    "features": "float_features categorical_features ctrs cat_features_hash",
    "number": " ".join((*_COLUMN, "borders has_nans nan_value_treatment")),
    "category": " ".join((*_COLUMN, "values string_values")),
    "counter": "borders ctr_type elements identifier prior_denomerator prior_numerator scale shift "
    "target_border_idx",
    "tally": "counter_denominator hash_map hash_stride",
    "tree": "leaf_values leaf_weights splits",
    "node": "left right split value weight",
}
_SPLITS = ("FloatFeature", "OneHotFeature", "OnlineCtr")
_ELEMENTS = ("cat_feature_value", "float_feature", "cat_feature_exact_value")


def read_json(data: bytes) -> Document:
    model = _known("model", json.loads(data.decode()))
    features, info = model["features_info"], model.get("model_info") or {}
    for kind in ("text", "embedding"):
        listed = features.get(f"{kind}_features", ())
        refuse_text((each["feature_id"] or each["flat_feature_index"] for each in listed), kind)
    _known("features", features)
    numbers = {f["feature_index"]: _number(f) for f in features.get("float_features", ())}
    categories = {
        f["feature_index"]: _category(f) for f in features.get("categorical_features", ())
    }
    tallies = {name: _tally(each) for name, each in (model.get("ctr_data") or {}).items()}
    counters = [_counter(each, tallies, numbers, categories) for each in features.get("ctrs", ())]
    _refuse_lost_tallies(counters, info)
    if "oblivious_trees" in model:
        check_depths([len(tree["splits"] or ()) for tree in model["oblivious_trees"]])
        trees = list(map(_symmetric_tree, model["oblivious_trees"]))
    else:
        trees = list(map(_nested_tree, model["trees"]))
    scale, bias = model.get("scale_and_bias", (1, 0))
    bias = np.array(bias or 0, np.float64, ndmin=1)
    columns = list(numbers.values()), list(categories.values())
    return Document(*columns, counters, trees, float(scale), bias, dict(info))


def _known(part: str, fields: dict[str, Any]) -> dict[str, Any]:
    refuse_unknown("a CatBoost model with the field", fields, _FIELDS[part].split())
    return fields


def _place_and_name(feature: dict[str, Any]) -> tuple[int, str]:
    name = feature.get("feature_id") or feature.get("feature_name", "")
    return int(feature["flat_feature_index"]), name


def _number(feature: dict[str, Any]) -> NumberColumn:
    treatment = _known("number", feature)["nan_value_treatment"]
    refuse_unknown("CatBoost's treatment of NaN", [treatment], NAN_TREATMENTS)
    is_above = bool(feature["has_nans"]) and treatment == "AsTrue"
    borders = float32.rounded(feature["borders"] or ())
    return NumberColumn(*_place_and_name(feature), borders, is_above)


def _category(feature: dict[str, Any]) -> CategoryColumn:
    hashes = _known("category", feature).get("values") or ()
    return CategoryColumn(*_place_and_name(feature), list(map(int, hashes)))


def _tally(table: dict[str, Any]) -> Tally:
    items = np.array(_known("tally", table)["hash_map"], object).reshape(-1, table["hash_stride"])
    items = items[items[:, 0] != str(NO_KEY)]
    keys = np.array(list(map(int, items[:, 0])), np.uint64)
    return Tally(keys, items[:, 1:].astype(np.float64), int(table["counter_denominator"]))


def _counter(
    counter: dict[str, Any],
    tallies: dict[str, Tally],
    numbers: dict[int, NumberColumn],
    categories: dict[int, CategoryColumn],
) -> Counter:
    def reading(element: dict[str, Any]) -> Reading:
        kind = element["combination_element"]
        refuse_unknown("a CatBoost combination with the element", [kind], _ELEMENTS)
        if kind == "float_feature":
            position = numbers[element["float_feature_index"]].position
            return Reading("number", position, float32.rounded(element["border"]).item())
        position = categories[element["cat_feature_index"]].position
        if kind == "cat_feature_value":
            return Reading("category", position)
        return Reading("one_hot", position, int(element["value"]))

    refuse_unknown("the CatBoost counter", [_known("counter", counter)["ctr_type"]], COUNTER_KINDS)
    return Counter(
        tuple(map(reading, counter["elements"])),
        counter["ctr_type"],
        tallies[counter["identifier"]],
        int(counter["target_border_idx"]),
        (float(counter["prior_numerator"]), float(counter["prior_denomerator"])),
        float(counter["shift"]),
        float(counter["scale"]),
        float32.rounded(counter["borders"]),
    )


def _refuse_lost_tallies(counters: list[Counter], info: dict[str, Any]) -> None:
    """JSON keeps one table for a combination and a kind, even if the label was cut in two ways."""
    settings = (info.get("params") or {}).get("cat_feature_params", {})
    lists = [settings.get(name, ()) for name in ("simple_ctrs", "combinations_ctrs")]
    for asked in (*lists, *settings.get("per_feature_ctrs", {}).values()):
        for kind in {counter.kind for counter in counters}:
            cuts = {str(c.get("target_binarization")) for c in asked if c["ctr_type"] == kind}
            if len(cuts) > 1:
                raise refusal(
                    f"the JSON of {kind} counters with different target borders",
                    "It holds only one of their tables. Convert the fitted model or its .cbm file.",
                )


def _test(split: dict[str, Any]) -> int:
    refuse_unknown("the CatBoost split", [split["split_type"]], _SPLITS)
    return int(split["split_index"])


def _symmetric_tree(tree: dict[str, Any]) -> DocumentTree:
    tests = list(map(_test, _known("tree", tree)["splits"] or ()))
    values = np.array(tree["leaf_values"], np.float64).reshape(2 ** len(tests), -1)
    weights = np.array(tree.get("leaf_weights") or [0] * len(values), np.float64)
    require(len(weights) == len(values), "a tree's weights are not one per leaf")
    return symmetric_tree(tests, values, weights)


def _nested_tree(root: dict[str, Any]) -> DocumentTree:
    """The file has no leaf ids, so CatBoost numbers the leaves from the left when it loads one."""
    nodes: list[tuple[int, int, int, int]] = []
    leaves: list[dict[str, Any]] = []

    def add(node: dict[str, Any]) -> int:
        at = len(nodes)
        nodes.append((-1, -1, 0, len(leaves)))
        if "value" in _known("node", node):
            leaves.append(node)
        else:
            nodes[at] = add(node["left"]), add(node["right"]), _test(node["split"]), 0
        return at

    add(root)
    left, right, test, leaf_ids = np.array(nodes).T
    values = np.array([leaf["value"] for leaf in leaves], np.float64).reshape(len(leaves), -1)
    weights = np.array([leaf.get("weight", 0) for leaf in leaves], np.float64)
    return DocumentTree(left, right, test, leaf_ids, values, weights)
