"""Seeded models that use everything a `Model` can hold, for testing what reads one."""

from dataclasses import replace
from itertools import cycle

import numpy as np

from gbdtlr_export.model import (
    BoostedLeaves,
    Calibration,
    Calibrator,
    Column,
    Curve,
    Feature,
    ForestBuilder,
    KeyedTable,
    Model,
    NumericTerm,
    Part,
    Regression,
    Schema,
    Tree,
    reference,
    table_columns,
)
from gbdtlr_export.model.landmarks import landmarks, plant_keys


def random_model(
    seed, *, trees=6, leaves=12, outputs=1, link=None, terms=True, categories=40, tables=True
):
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
    keyed = random_tables(rng, features) if tables else ()
    starts = table_columns(len(schema.columns), keyed).tolist()
    positions = list(map(Feature.of_vocabulary, starts, (table.size for table in keyed)))
    if keyed:
        numbers = [column for column in range(starts[0], starts[-1]) if column not in starts]
        features += [*map(Feature.number, numbers), positions[0]]
        features.append(Feature.number(numbers[0], missing=[0, 1]))
    builder = ForestBuilder()
    for feature in features:
        builder.add_feature(feature)
    for tree in range(trees):
        size = leaves if tree == 0 else int(rng.integers(1, leaves + 1))
        builder.add_tree(_random_tree(rng, features, size))
    forest = builder.build()

    category_terms = (features[1], features[4], features[5]) if terms else ()
    numeric_terms = (NumericTerm(0, -2, 3, 0.5, 1.7), NumericTerm(2, 0, 9)) if terms else ()
    if terms and keyed:
        category_terms += (positions[0], *positions[2:])
        numeric_terms += (NumericTerm(numbers[1], -4, 2, 0.3, 2.1),)
    rows = 1 + forest.leaf_count + sum(f.size + 2 for f in category_terms) + 2 * len(numeric_terms)
    weights = rng.normal(size=(rows, outputs)) / np.sqrt(trees + 5)
    link = link or ("sigmoid" if outputs == 1 else "softmax")
    classes = tuple(range(max(outputs, 2))) if link in ("sigmoid", "softmax") else None
    regression = Regression(weights, category_terms, numeric_terms)
    return Model(schema, forest, regression, link, classes=classes, tables=keyed)


def random_booster(seed, *, outputs=3, trees=10, **options):
    """A multiclass model in which each tree serves one output, in no order."""
    model = random_model(seed, outputs=outputs, trees=trees, terms=False, **options)
    rng, weights = np.random.default_rng(seed), model.regression.weights
    served = rng.integers(outputs, size=trees).repeat(np.diff(model.forest.leaf_offsets))
    boosted = BoostedLeaves(weights[1:, 0], served)
    return replace(model, regression=Regression(weights[:1], boosted=boosted))


def calibrated(model, method="isotonic", link="identity", count=1, in_float32=False):
    """The model with `count` calibrators. Isotonic curves have knots where `edge_rows` land."""
    rng, regression, outputs = np.random.default_rng(count), model.regression, model.outputs
    dtype = np.float32 if in_float32 else np.float64
    biases = rng.normal(size=(count, outputs)).astype(dtype).astype(float)
    weights = np.vstack((np.cumsum(biases, axis=0)[-1], regression.weights[1:].astype(dtype)))
    if boosted := regression.boosted:
        boosted = replace(boosted, values=boosted.values.astype(dtype))
    trees = rng.multinomial(model.forest.tree_count, np.ones(count) / count).tolist()
    divisors = np.ones(count) if in_float32 else rng.uniform(0.5, 3, count)

    def with_curves(method, points):
        curves = (tuple(map(Curve, own)) for own in points)
        calibrators = tuple(map(Calibrator, trees, biases, divisors, curves))
        return replace(
            model,
            regression=replace(regression, weights=weights, boosted=boosted),
            link="calibrated",
            classes=tuple(range(max(outputs, 2))),
            calibration=Calibration(method, link, calibrators, in_float32),
        )

    sizes = cycle([16, 9, 2, 1])

    def knots(responses):
        x = np.unique(rng.choice(responses, next(sizes)))
        return np.column_stack((x, np.sort(rng.uniform(-0.5, 1.2, len(x))).clip(0, 1)))

    smooth = with_curves(
        method.replace("isotonic", "sigmoid"), rng.normal(size=(count, outputs, 1, 2)) * 3
    )
    if method != "isotonic":
        return smooth
    responses = reference.responses(smooth, smooth.calibration, edge_rows(model))
    return with_curves("isotonic", [list(map(knots, own.T)) for own in responses])


def random_tables(rng, features):
    """Tables that share columns: a pair, one column, grouped parts, a key past 64 bits, no keys."""
    site, user, code, points = (Part(features[at]) for at in (1, 4, 5, 6))
    is_low = Part(Feature.of_intervals(0, [-np.inf, 0.25]), [0, 1, 0])
    is_high = Part(Feature.of_intervals(0, [-np.inf, 2.0]), [0, 1, 1])
    pooled = Part(user.feature, rng.integers(3, size=user.size))
    values = [np.append(np.arange(-1, part.size - 2), np.nan) for part in (site, user, code)]
    seen = np.zeros((4 * site.size, 5))
    seen[:, 0] = np.where(rng.random(len(seen)) < 0.1, np.nan, rng.normal(size=len(seen)) * 2)
    for column, own in zip((1, 3, 4), values, strict=True):
        seen[:, column] = rng.choice(own, len(seen))

    def table(parts, share, names):
        digits = np.column_stack([part.digits(seen[:, part.feature.column]) for part in parts])
        keys = rng.permutation(np.unique(digits, axis=0))
        keys = keys[: int(share * len(keys))]
        numbers = rng.normal(size=(len(keys) + 1, len(names))) * 3
        odd = rng.choice([np.nan, 0, 1, np.inf], numbers.shape)
        return KeyedTable(parts, keys, np.where(rng.random(odd.shape) < 0.1, odd, numbers), names)

    return (
        table((site, user), 0.7, ("rate", "count")),
        table((user,), 0.6, ("rate",)),
        table((is_low, pooled, is_high, points, site), 0.8, ("share",)),
        table((site, user) * 12 + (code,), 0.5, ("rate",)),
        table((code, site), 0, ()),
    )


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
    for column, values in zip(model.schema.columns, marks := landmarks(model), strict=True):
        numeric = column.kind == "numeric"
        odd = [np.nan, np.inf, -np.inf, -0.0, 0, 1, 2, 3, -0.5, 1e18] if numeric else [np.nan, -1]
        choices = rng.choice(odd, count), rng.choice(values, count)
        columns.append(np.where(rng.random(count) < 0.25, *choices))
    rows = np.column_stack(columns)
    plant_keys(rows[::2], model, marks, np.random.RandomState(seed))
    return rows
