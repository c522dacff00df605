"""The models that speed is measured on. Each is trained once and kept in `.cache`."""

import pickle
import re
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import gbdtlr_export as gx
from benchmarks.lightgbm_writer import lightgbm_text
from gbdtlr_export.inputs.encoder import Encoder
from tests.support.shared import real_table

CACHE = Path(__file__).parent / ".cache"
ROWS = 50_000
_KUAIRAND_IDS = ["user_id", "video_id", "author_id", "tab"]


@dataclass
class Case:
    """A model and rows for it, as we take them and as peers do.

    `path` is the LightGBM file of the trees with the regression folded in, and `peer_rows` its
    input. Every value is one that float32 holds, so both float types have the same answers.
    `expected` comes from the training library. `frame` and `frame_model` have the categories' own
    strings, where the table has any.
    """

    model: gx.Model
    rows: np.ndarray
    expected: np.ndarray
    path: Path
    peer_rows: np.ndarray
    frame: pd.DataFrame | None = None
    frame_model: gx.Model | None = None

    @property
    def booster(self):
        return lightgbm.Booster(model_file=self.path)


def _table(name):
    if name == "dense":
        values, labels = make_classification(100_000, 28, n_informative=20, random_state=0)
        frame = pd.DataFrame(values).add_prefix("x")
    else:
        frame, labels = real_table(name)
        frame.columns = [re.sub(r"\W", "_", column) for column in frame.columns]
    if name == "amazon":
        frame = frame.astype(str)
    if name == "kuairand":
        frame = frame.drop(columns="time").astype(dict.fromkeys(_KUAIRAND_IDS, str))
    numbers = frame.select_dtypes("number").columns
    frame[numbers] = frame[numbers].astype(np.float32).astype(np.float64)
    # A fifth of the rows is kept from training, so that some categories are unseen.
    trained = len(frame) * 4 // 5
    drawn = frame.iloc[
        np.random.default_rng(0).permutation(max(ROWS, len(frame)))[:ROWS] % len(frame)
    ]
    labels = np.unique(labels, return_inverse=True)[1]
    return frame[:trained], labels[:trained], drawn.reset_index(drop=True)


def _coded(frame, training):
    """Strings as their positions among the training rows' sorted strings; NaN if not among them."""
    coded = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        codes = training[name].astype("category").cat.categories.get_indexer(frame[name])
        coded[name] = np.where(codes < 0, np.nan, codes)
    return np.ascontiguousarray(coded, np.float64)


def _boosted(table, trees, leaves, path):
    training, labels, frame = _table(table)
    texts = list(training.select_dtypes(exclude="number"))
    typed = training.astype(dict.fromkeys(texts, "category"))
    options = {"learning_rate": 0.05, "colsample_bytree": 0.7, "random_state": 0, "verbose": -1}
    booster = (
        lightgbm.LGBMClassifier(n_estimators=trees, num_leaves=leaves, **options)
        .fit(typed, labels)
        .booster_
    )
    if labels.max() == 1:
        _fold_regression(booster, booster.predict(typed, pred_leaf=True)[:20_000], labels[:20_000])
    path.write_text(
        re.sub(r"pandas_categorical:.*", "pandas_categorical:null", booster.model_to_string())
    )
    rows = _coded(frame, training)
    case = Case(gx.convert(path), rows, booster.predict(rows), path, rows)
    if texts:
        case.frame, case.frame_model = frame, gx.convert(booster, example=typed)
    return case


def _fold_regression(booster, leaves, labels):
    encoder = OneHotEncoder(categories=[np.arange(count) for count in leaves.max(axis=0) + 1])
    linear = LogisticRegression(C=0.01, max_iter=500).fit(encoder.fit_transform(leaves), labels)
    weights = iter(linear.coef_[0])
    for tree, known in enumerate(encoder.categories_):
        for leaf in known.tolist():
            booster.set_leaf_output(tree, leaf, next(weights) + linear.intercept_[0] * (tree == 0))


def _forest(path):
    training, labels, frame = _table("dense")
    forest = RandomForestClassifier(random_state=0, n_jobs=-1)
    forest.fit(training[:30_000].to_numpy(), labels[:30_000])
    model, rows = gx.convert(forest), _coded(frame, training)
    path.write_text(lightgbm_text(model))
    return Case(model, rows, forest.predict_proba(rows)[:, 1], path, rows)


def default_tasks(table):
    """A table as codes and as it is logged: training rows, labels, id columns, rows to score."""
    training, labels, frame = _table(table)
    texts = [training.columns.get_loc(name) for name in training.select_dtypes(exclude="number")]
    ids = dict.fromkeys(_KUAIRAND_IDS if table == "kuairand" else (), np.int64)
    return {
        "ids": (_coded(training, training), labels, texts, _coded(frame, training)),
        "named": (training.astype(ids), labels, list(ids), frame.astype(ids)),
    }


def _default(table, path):
    (coded, rows), (named, frame) = (
        (gx.GBDTLRClassifier(categorical=categorical, random_state=0).fit(X, y), rows)
        for X, y, categorical, rows in default_tasks(table).values()
    )
    model, expected = gx.convert(coded), coded.predict_proba(rows)[:, 1]
    path.write_text(lightgbm_text(model))
    peer_rows = np.ascontiguousarray(model.extend(Encoder(model.schema).encode(rows)))
    return Case(model, rows, expected, path, peer_rows, frame, gx.convert(named))


MODELS = {
    "criteo_32x64": partial(_boosted, "criteo", 32, 64),
    "criteo_500x12": partial(_boosted, "criteo", 500, 12),
    "credit_100x31": partial(_boosted, "credit", 100, 31),
    "dense_32x64": partial(_boosted, "dense", 32, 64),
    "dense_100x31": partial(_boosted, "dense", 100, 31),
    "dense_300x255": partial(_boosted, "dense", 300, 255),
    "covtype_7x100x31": partial(_boosted, "covtype", 100, 31),
    "deep_forest": _forest,
    "criteo_default": partial(_default, "criteo"),
    "kuairand_default": partial(_default, "kuairand"),
    "credit_1000x6": partial(_boosted, "credit", 1000, 6),
    "amazon_200x31": partial(_boosted, "amazon", 200, 31),
    "adult_250x48": partial(_boosted, "adult", 250, 48),
    "porto_seguro_150x20": partial(_boosted, "porto_seguro", 150, 20),
}


@cache
def benchmark_model(name):
    stored = CACHE / f"{name}.pickle"
    if not stored.exists():
        CACHE.mkdir(exist_ok=True)
        stored.write_bytes(pickle.dumps(MODELS[name](CACHE / f"{name}.txt")))
    return pickle.loads(stored.read_bytes())
