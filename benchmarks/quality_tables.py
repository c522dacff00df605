"""The tables of the quality benchmark, divided into training and test rows."""

from functools import cache

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split

from tests.support.id_logs import visits
from tests.support.shared import real_table, shared_path

AGAINST_CATBOOST = ("criteo", "amazon", "kuairand", "adult", "credit", "porto_seguro", "visits")
AGAINST_THE_HALVES = ("criteo", "higgs", "linear", "breast_cancer", "covtype", "digits")
LARGE = ("kuairand", "credit", "visits")  # one split tells enough
KUAIRAND_IDS = ("user_id", "video_id", "author_id", "tab")

_MADE = {
    "visits": lambda: visits(100_000),
    "breast_cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "linear": lambda: _linear_table(10_000, 40),
}


@cache
def load(name):
    """A frame whose categorical columns have the category type, and class numbers."""
    X, y = _MADE[name]() if name in _MADE else real_table(name)
    X = pd.DataFrame(X).rename(columns=str)
    ids = {"amazon": X.columns, "porto_seguro": X.filter(like="_cat")}.get(name, ())
    return _with_categories(X, ids), np.unique(y, return_inverse=True)[1]


@cache
def kuairand():
    """April and May in order: features, clicks, times, and how many rows are April's."""
    months = [pd.read_parquet(shared_path(f"data/kuairand_{m}.parquet")) for m in ("april", "may")]
    X = pd.concat(months, ignore_index=True)
    y, times = X.pop("is_click").to_numpy(), X.pop("time")
    return _with_categories(X, KUAIRAND_IDS), y, times, len(months[0])


def split(X, y, seed):
    return train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)


def divided(name, seed):
    """Training rows, test rows, and the labels of each."""
    if name != "kuairand":
        return split(*load(name), seed)
    X, y, _, april = kuairand()
    return X[:april], X[april:], y[:april], y[april:]


def as_text(X):
    """The categories as raw strings, with "" for a missing one."""
    names = X.select_dtypes("category")
    return X.assign(**{n: X[n].astype(object).fillna("").astype(str) for n in names})


def _with_categories(X, ids):
    categorical = {*X.columns.intersection(list(ids)), *X.select_dtypes(exclude="number")}
    named = {name: X[name].astype("category").cat.rename_categories(str) for name in categorical}
    return X.assign(**named)


def _linear_table(rows, width):
    """A table on which a plain regression is the true model."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    return X, X @ random.normal(0, 0.4, width) > random.logistic(1, size=rows)
