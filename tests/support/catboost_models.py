"""Small CatBoost models on random tables."""

import numpy as np
import pandas as pd
import pytest

catboost = pytest.importorskip("catboost")

QUIET = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}
CATEGORIES = ["site", "user", "device", "is_new"]

_TASKS = (
    ("Classifier", "Logloss"),
    ("Classifier", "CrossEntropy"),
    ("Classifier", "MultiClass"),
    ("Classifier", "MultiClassOneVsAll"),
    ("Regressor", "RMSE"),
    ("Regressor", "Poisson"),
    ("Regressor", "Quantile:alpha=0.3"),
    ("Ranker", "YetiRank"),
)
_COUNTERS = (
    ["Borders", "Counter"],
    ["Buckets:Prior=0.3", "Counter:Prior=1"],
    ["BinarizedTargetMeanValue:TargetBorderCount=3", "Borders:TargetBorderCount=2:Prior=-1"],
)


def table(rows, seed, users=12):
    """A frame with every kind of column, and a signal that needs their combinations."""
    random = np.random.default_rng(seed)
    sites = np.array(["", "a", "é", "news.example", "x" * 20, "y" * 40, "z" * 70, "1"], object)
    site, user, device = (random.integers(n, size=rows) for n in (len(sites), users, 3))
    bid, is_new = random.normal(size=rows), random.random(rows) < 0.5
    age = np.where(random.random(rows) < 0.2, np.nan, random.integers(18, 30, rows))
    frame = pd.DataFrame(
        {
            "bid": bid,
            "site": sites[site],
            "noise": random.normal(size=rows),
            "user": (user - 3) * 10**15,
            "age": age,
            "device": pd.Categorical(np.array(["phone", "tv", "desk"])[device]),
            "is_new": is_new,
        }
    )
    flips = (site + user) % 2 + (bid > 0) * (site > 3) + is_new * (user % 3 == 0)
    signal = (-1.0) ** flips + np.isnan(age) + (device == 1) * bid
    return frame, signal + random.normal(0, 0.3, rows)


def fitted(kind="Classifier", X=None, y=None, **options):
    """On `table(400, 0)`, unless other rows are given."""
    if X is None:
        X, signal = table(400, 0)
        y = signal > 0 if y is None else y
    options = {"iterations": 8, "depth": 3, **QUIET} | options
    options.setdefault(
        "cat_features", [name for name in CATEGORIES if name in getattr(X, "columns", ())]
    )
    extra = {"group_id": np.arange(len(X)) // 10} if kind == "Ranker" else {}
    return getattr(catboost, f"CatBoost{kind}")(**options).fit(X, y, **extra)


def with_combinations(**options):
    """CatBoost makes none in fewer than 200 iterations, unless it is asked to."""
    asked = {"iterations": 12, "depth": 5, "max_ctr_complexity": 3, "model_size_reg": 0}
    return fitted(**asked | options)


def random_model(seed):
    """A fitted model, and the table that it was trained on."""
    random = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[random.integers(len(choices))]

    X, signal = table(one_of(150, 400), seed, users=one_of(2, 12, 60))
    X = X if seed % 4 else X.drop(columns=CATEGORIES)
    kind, loss = _TASKS[seed // 2 % len(_TASKS)]
    y = np.abs(signal) if kind != "Classifier" else signal > 0
    if loss.startswith("MultiClass"):
        y = np.array(["low", "mid", "high"])[np.digitize(signal, (-0.5, 1))]
    counters = one_of(*_COUNTERS[: 3 if kind == "Regressor" else 2])
    model = fitted(
        kind,
        X,
        y,
        loss_function=loss,
        iterations=one_of(3, 10),
        depth=one_of(1, 3, 5),
        grow_policy=one_of("SymmetricTree", "SymmetricTree", "Depthwise", "Lossguide"),
        nan_mode=one_of("Min", "Max"),
        one_hot_max_size=one_of(1, 2, 3, 20),
        max_ctr_complexity=one_of(1, 2, 4),
        simple_ctr=counters,
        combinations_ctr=counters,
        model_size_reg=0,
        border_count=one_of(5, 300),
        ignored_features=one_of(None, ["noise"], [1]),
        random_seed=seed,
    )
    if random.random() < 0.3:
        model.set_scale_and_bias(
            -0.7, list(random.normal(size=np.size(model.get_scale_and_bias()[1])))
        )
    return model, X
