"""Seeded models that use everything a `Model` can hold, for testing what reads one."""

import numpy as np

from gbdtlr_export.model import (
    Column,
    Feature,
    ForestBuilder,
    Model,
    NumericTerm,
    Regression,
    Schema,
    Tree,
)
from gbdtlr_export.model.landmarks import landmarks


def random_model(seed, *, trees=6, leaves=12, outputs=1, link=None, terms=True, categories=40):
    rng = np.random.default_rng(seed)
    words = ("é", "点击", *(f"word {i}" for i in range(categories)))
    ids = (2**63 - 1, -(2**53) - 1, *range(0, 3 * categories, 3))
    schema = Schema(
        (
            Column("price"),
            Column("site", "string", words),
            Column("count"),
            Column("user", "integer", ids),
            Column("code"),
            Column("unused"),
        )
    )
    codes = np.arange(categories, dtype=float)
    truncated = np.column_stack((codes, np.nextafter(codes + 1, 0)))
    truncated[0, 0] = np.nextafter(-1, 0)
    features = [
        Feature.number(0),
        Feature.of_vocabulary(1, len(words)),
        Feature.number(2),
        Feature.number(2, missing=[-1e-35, 1e-35]),
        Feature.of_vocabulary(3, len(ids)),
        Feature.of_intervals(4, truncated),
        Feature.of_intervals(4, [[-3, -3], [0.1, 0.1], [2.5, 2.5], [7, 7]], missing=[5, 5]),
    ]
    builder = ForestBuilder()
    for feature in features:
        builder.add_feature(feature)
    for tree in range(trees):
        size = leaves if tree == 0 else int(rng.integers(1, leaves + 1))
        builder.add_tree(_random_tree(rng, features, size))
    forest = builder.build()

    category_terms = (features[1], features[4], features[5]) if terms else ()
    numeric_terms = (NumericTerm(0, -2, 3, 0.5, 1.7), NumericTerm(2, 0, 9)) if terms else ()
    rows = 1 + forest.leaf_count + sum(f.size + 2 for f in category_terms) + 2 * len(numeric_terms)
    weights = rng.normal(size=(rows, outputs)) / np.sqrt(trees + 5)
    link = link or ("sigmoid" if outputs == 1 else "softmax")
    classes = tuple(range(max(outputs, 2))) if link in ("sigmoid", "softmax") else None
    regression = Regression(weights, category_terms, numeric_terms)
    return Model(schema, forest, regression, link, classes=classes)


def _random_tree(rng, features, leaves):
    nodes = 2 * leaves - 1
    left, right, tips = np.full(nodes, -1), np.full(nodes, -1), [0]
    for child in range(1, nodes, 2):
        node = tips.pop(rng.integers(len(tips)))
        left[node], right[node] = child, child + 1
        tips += [child, child + 1]
    feature = rng.integers(len(features), size=nodes)
    odd = rng.choice([0, 1, -1e-35, 5e-324, np.inf, -np.inf], nodes)
    members = {
        node: np.flatnonzero(rng.random(features[index].size) < rng.random())
        for node, index in enumerate(feature)
        if features[index].is_categorical
    }
    return Tree(
        left,
        right,
        feature,
        threshold=np.where(rng.random(nodes) < 0.1, odd, rng.normal(size=nodes) * 3),
        missing_left=rng.random(nodes) < 0.5,
        unseen_left=rng.random(nodes) < 0.5,
        leaf_ids=rng.permutation(nodes),
        members=members,
        gains=rng.random(nodes),
        leaf_counts=rng.integers(1, 100, nodes),
    )


def edge_rows(model, count=500, seed=0):
    """Encoded rows on and beside every edge, with missing, unseen, whole and infinite values."""
    rng = np.random.default_rng(seed)
    columns = []
    for column, values in zip(model.schema.columns, landmarks(model), strict=True):
        numeric = column.kind == "numeric"
        odd = [np.nan, np.inf, -np.inf, -0.0, 0, 1, 2, 3, -0.5, 1e18] if numeric else [np.nan, -1]
        choices = rng.choice(odd, count), rng.choice(values, count)
        columns.append(np.where(rng.random(count) < 0.25, *choices))
    return np.column_stack(columns)
