"""Models that are small enough to read, and quick ones trained on the synthetic log."""

from functools import cache

import lightgbm
import numpy as np

from gbdtlr_export.importers import adopt
from gbdtlr_export.model import Feature, ForestBuilder, Model, Regression, Schema, Tree
from gbdtlr_export.synthetic import click_log


def ladder(columns, *tests, classes=(0, 1)):
    """One tree, whose leaf 0 lies to the left of every test, and leaf `n` right of the last `n`.

    A test is a column's position, a threshold or a list of categories, and whether missing and
    unseen values go left.
    """
    builder = ForestBuilder()
    for at, column in enumerate(columns):
        numeric = column.kind == "numeric"
        size = len(column.vocabulary)
        builder.add_feature(Feature.number(at) if numeric else Feature.of_vocabulary(at, size))
    count, leaves = len(tests), len(tests) + 1
    features, cuts, missing_left, unseen_left = (
        [*x, *[0] * leaves] for x in zip(*tests, strict=True)
    )
    builder.add_tree(
        Tree(
            left=[*range(1, leaves), *[-1] * leaves],
            right=[*range(2 * count, count, -1), *[-1] * leaves],
            feature=features,
            threshold=[0 if isinstance(cut, list) else cut for cut in cuts],
            members={node: cut for node, cut in enumerate(cuts) if isinstance(cut, list)},
            missing_left=missing_left,
            unseen_left=unseen_left,
            leaf_ids=np.arange(count + leaves),
        )
    )
    regression = Regression.of_leaves(np.linspace(1, -1, leaves)[:, None])
    return Model(Schema(columns), builder.build(), regression, "sigmoid", classes=classes)


def click_frame(rows, seed=0, day=0):
    table, y = click_log(rows, seed, day=day)
    frame = table.to_pandas()
    return frame.astype(
        dict.fromkeys(["device", "country", "site", "topic", "ad_id"], "category")
    ), y


def boosted(frame, y, **options):
    options = {"n_estimators": 30, "num_leaves": 8, "verbose": -1, "n_jobs": 1} | options
    return lightgbm.LGBMClassifier(**options).fit(frame, y)


def converted(source, frame):
    return adopt(source, example=frame).to_model()


@cache
def click_model():
    """A LightGBM classifier of the synthetic log, and the same as a `Model`."""
    frame, y = click_frame(8000)
    source = boosted(frame, y)
    return source, converted(source, frame)
