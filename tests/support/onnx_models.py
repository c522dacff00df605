"""Models that steer the ONNX export down each of its rarer paths."""

from dataclasses import replace
from functools import cache

import numpy as np

from gbdtlr_export.model import (
    Column,
    Feature,
    ForestBuilder,
    KeyedTable,
    Model,
    Part,
    Regression,
    Schema,
    Tree,
)
from tests.support.random_models import calibrated, random_booster, random_model

GRAPHS = ("folded", "leaves", "one_hot")


def stumps(columns, features, *, each=6, terms=(), seed=0, tables=()):
    """A sigmoid model with `each` one-split trees on every feature."""
    rng, builder = np.random.default_rng(seed), ForestBuilder()
    for feature in features:
        index = builder.add_feature(feature)
        for _ in range(each):
            members = {0: np.flatnonzero(rng.random(feature.size) < 0.5)}
            missing_left, unseen_left = rng.random(2) < 0.5
            children = [1, -1, -1], [2, -1, -1]
            tree = Tree(
                *children, index, rng.normal(), missing_left, [0, 1, 2], unseen_left, members
            )
            builder.add_tree(tree)
    forest = builder.build()
    rows = 1 + forest.leaf_count + sum(term.size + 2 for term in terms)
    regression = Regression(rng.normal(size=(rows, 1)) / np.sqrt(forest.tree_count), terms)
    return Model(Schema(columns), forest, regression, "sigmoid", classes=(0, 1), tables=tables)


def of_vocabularies(*columns, **options):
    features = [Feature.of_vocabulary(at, len(c.vocabulary)) for at, c in enumerate(columns)]
    return stumps(columns, features, **options)


def keyed_by_codes(intervals):
    parts = [Part(Feature.of_intervals(at, intervals)) for at in range(2)]
    table = KeyedTable(parts, [[0, 1], [4, 4], [5, 6]], [[-1], [0.5], [np.nan], [2]], ["rate"])
    return stumps((Column("a"), Column("b")), [Feature.number(3)], each=12, tables=[table])


def keyed_by_words():
    """No numeric input, and a table that nothing reads."""
    parts = [Part(Feature.of_vocabulary(0, 3))]
    table = KeyedTable(parts, [[2], [3]], [[-1], [0.5], [2]], ["rate"])
    columns = [Column("a", "string", tuple("xyz"))]
    return stumps(columns, [Feature.number(4)], each=12, tables=[table, table])


def float32_codes(codes):
    """The values that round to a float32 whose floor is each code, found by bisection."""

    def first_reaching(code):
        low, high = code - 1.0, float(code)
        while low < (middle := (low + high) / 2) < high:
            low, high = (low, middle) if np.float32(middle) >= code else (middle, high)
        return high

    return [(first_reaching(c), np.nextafter(first_reaching(c + 1), -1)) for c in codes]


@cache
def awkward_models():
    numbers = Column("a"), Column("b")
    gaps = [(-np.inf, -9), *((at, at + 0.25) for at in range(-6, 6)), (9, np.inf)]
    whole = [(code or np.nextafter(-1, 0), np.nextafter(code + 1, 0)) for code in (0, 1, 2, 5, 70)]
    far = [(code, np.nextafter(code + 1, 0)) for code in (3, 2**21, 2**31 - 1)]
    sparse = random_model(0)
    no_weights = np.zeros_like(sparse.regression.weights)
    lone = ForestBuilder()
    lone.add_tree(Tree([-1], [-1], 0, 0.0, False, 0))
    odd_texts = ("", "?", "a", "a\0b", "\0", "😀", "点击😀", "é", "\x1b")
    return {
        "shared words": of_vocabularies(
            Column("a", "string", tuple("abcdef")),
            Column("b", "string", tuple("uvw")),
            Column("c", "string", tuple("fawxyz")),
            Column("d", "integer", (1, 2, 3)),
            Column("e", "integer", (3, 2, 9)),
        ),
        "odd values": of_vocabularies(
            Column("raw", "string", odd_texts),
            Column("", "integer", (-(2**63), 2**63 - 1, 2**53 + 1, 2**53, 0)),
            Column("😀", "string", ("x",)),
            Column("input_0", "string"),
            each=12,
        ),
        "keys of words alone": keyed_by_words(),
        "numbers negated": stumps(
            numbers, [Feature.number(0), Feature.number(1, [-1e-35, 1e-35])], each=160
        ),
        "several stages": random_model(7, trees=150, leaves=30, outputs=3, tables=False),
        "a multiclass booster": random_booster(0),
        "a booster in stages": random_booster(1, trees=150, leaves=30, tables=False),
        "calibrated folds": calibrated(
            random_booster(2, trees=14, tables=False), link="softmax", count=2, in_float32=True
        ),
        "keys of numbers alone": keyed_by_codes(whole),
        "more sets than orders": of_vocabularies(Column("a", "integer", range(300)), each=700),
        "whole codes": stumps(
            numbers, [Feature.of_intervals(1, whole), Feature.number(0)], each=30
        ),
        "few codes": stumps(numbers, [Feature.of_intervals(1, whole[:3])], each=2),
        "float32 codes": stumps(
            numbers, [Feature.of_intervals(1, float32_codes([0, 1, 2, 4, 99]))], each=30
        ),
        "far codes": stumps(
            numbers, [Feature.of_intervals(0, far), Feature.of_intervals(1, [])], each=30
        ),
        "many gaps": stumps(numbers, [Feature.number(1, gaps), Feature.of_intervals(0, gaps)]),
        "all missing": stumps(numbers, [Feature.number(0, [-np.inf, np.inf])]),
        "terms on unsplit columns": stumps(
            (Column("a"), Column("b", "string", ("x", "y"))),
            [Feature.number(0)],
            terms=(Feature.of_vocabulary(1, 2), Feature.of_intervals(0, far)) * 2,
        ),
        "no weights": replace(sparse, regression=replace(sparse.regression, weights=no_weights)),
        "one leaf": Model(
            Schema((Column("a", "string", ("x",)),)),
            lone.build(),
            Regression(np.array([[0.1], [0.2]])),
            "identity",
        ),
    }
