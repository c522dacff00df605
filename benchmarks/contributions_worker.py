"""Times the peers of `predict_contributions`, of which XGBoost 3.4 needs Python 3.12."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import shapiq
import xgboost
from woodelf import WoodelfExplainer

from benchmarks.timing import batches, call_times, machine

CHECKED_ROWS = 100


def library(booster):
    if isinstance(booster, xgboost.Booster):
        return lambda X: booster.predict(xgboost.DMatrix(X, nthread=1), pred_contribs=True)[:, :-1]
    return lambda X: booster.predict(X, pred_contrib=True, num_threads=1)[:, :-1]


def by_shapiq(booster):
    explainer = shapiq.TreeExplainer(booster, index="SV", max_order=1)

    def contributions(X):
        found, zeros = explainer.explain_X(X).values, np.zeros(len(X))
        return np.column_stack([found.get((at,), zeros) for at in range(X.shape[1])])

    return contributions


def by_woodelf(booster):
    explainer = WoodelfExplainer(booster, feature_perturbation="tree_path_dependent")
    return lambda X: explainer.shap_values(pd.DataFrame(X).add_prefix("f"), verbose=False)


# With the rows in a batch. Only Woodelf, which works column by column, gains from more.
PEERS = {"library": (library, 500), "shapiq": (by_shapiq, 200), "Woodelf": (by_woodelf, 50_000)}


def measure(load, booster, rows, size):
    """Seconds for a row alone and for one of a batch, and the first rows' values."""
    contributions, answers = load(booster), []
    alone = call_times(contributions, batches(rows[:1000], 1), 0.1)
    together = call_times(lambda X: answers.append(contributions(X)), [rows[:size]], 0.05)
    return np.median(alone), np.median(together) / size, answers[0][:CHECKED_ROWS].tolist()


def results(path):
    rows, found = np.load(path.with_suffix(".rows.npy")), {}
    if path.suffix == ".json":
        booster = xgboost.Booster({"nthread": 1}, model_file=path)
    else:
        booster = lightgbm.Booster(model_file=path)
    for name, (load, size) in PEERS.items():
        try:
            found[name] = measure(load, booster, rows, size)
        except Exception as error:  # each refuses in its own way
            print(f"{name} refuses {path.name}: {error!r}"[:200])
    return found


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        by_model = [results(Path(path)) for path in sys.argv[1:]]
    versions = machine("lightgbm", "xgboost-cpu", "shapiq", "woodelf_explainer")
    print(json.dumps([versions, by_model]))
