"""Held-out quality of the default fit, beside its two halves and the published recipe.

    python -m benchmarks.quality [--splits N] [TABLE ...]

Prints Markdown tables, and names any goal that is missed. The real tables are looked for as the
tests look for them.
"""

import argparse
import warnings
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

import gbdtlr_export as gx
from benchmarks.timing import machine, print_table
from gbdtlr_export.synthetic import ID_COLUMNS, click_log
from tests.support import repeated_logs
from tests.support.shared import real_table

REAL = ("criteo", "adult", "amazon", "credit", "higgs", "porto_seguro", "covtype")
OTHERS = {
    "click_log": lambda: click_log(50_000),
    "breast_cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "clusters": lambda: datasets.make_classification(20_000, 28, n_informative=20, random_state=0),
    "linear": lambda: linear_table(10_000, 40),
}
QUIET = {"verbose": -1, "n_jobs": 0}  # 0 heeds OMP_NUM_THREADS
MOST_ABOVE_BEST, MOST_MISCALIBRATION, LEAST_CRITEO_GAIN = 0.005, 0.05, 0.025
MOST_ABOVE_CLEAN = 0.01


def linear_table(rows, width):
    """A table on which a plain regression is the true model."""
    random = np.random.default_rng(0)
    X = random.normal(size=(rows, width))
    return X, X @ random.normal(0, 0.4, width) > random.logistic(1, size=rows)


@cache
def load(name):
    """A frame whose categorical columns have the category type, and class numbers."""
    X, y = real_table(name) if name in REAL else OTHERS[name]()
    X = X.to_pandas() if hasattr(X, "to_pandas") else pd.DataFrame(X).rename(columns=str)
    ids = X.columns if name == "amazon" else X.columns.intersection(ID_COLUMNS)
    categorical = {*ids, *X.select_dtypes(exclude="number")}
    return X.astype(dict.fromkeys(categorical, "category")), np.unique(y, return_inverse=True)[1]


def split(X, y, seed):
    return train_test_split(X, y, test_size=0.2, stratify=y, random_state=seed)


def stop_early(X, y, seed, leaves=12):
    """LightGBM on four fifths of the rows, stopped on the rest."""
    X_fit, X_stop, y_fit, y_stop = split(X, y, seed)
    trees = lightgbm.LGBMClassifier(
        n_estimators=3000,
        num_leaves=leaves,
        learning_rate=0.05,
        colsample_bytree=0.7,
        early_stopping_round=50,
        random_state=seed,
        **QUIET,
    )
    return trees.fit(X_fit, y_fit, eval_X=X_stop, eval_y=y_stop)


def stopped_trees(X, y, seed):
    return stop_early(X, y, seed).predict_proba


def regrown_trees(X, y, seed):
    """The better of two sizes, grown again on all rows."""
    tried = [stop_early(X, y, seed, leaves) for leaves in (12, 31)]
    best = min(tried, key=lambda trees: min(trees.best_score_["valid_0"].values()))
    best.set_params(n_estimators=best.best_iteration_, early_stopping_round=0)
    return best.fit(X, y).predict_proba


def regression_alone(X, y, seed):
    """One-hot categories and binned or scaled numbers, whichever is best of seven penalties."""
    X_fit, X_tune, y_fit, y_tune = split(X, y, seed)
    tried = []
    for numbers in (KBinsDiscretizer(16, quantile_method="inverted_cdf"), StandardScaler()):
        encoder = make_column_transformer(
            (
                OneHotEncoder(handle_unknown="ignore"),
                make_column_selector(dtype_include="category"),
            ),
            remainder=make_pipeline(SimpleImputer(add_indicator=True), numbers),
        )
        fit, tune = encoder.fit_transform(X_fit), encoder.transform(X_tune)
        linear = LogisticRegression(max_iter=500, warm_start=True)
        for C in (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3):
            chances = linear.set_params(C=C).fit(fit, y_fit).predict_proba(tune)
            tried.append((log_loss(y_tune, chances), C, encoder))
    _, C, encoder = min(tried, key=lambda trial: trial[0])
    return make_pipeline(encoder, LogisticRegression(C=C, max_iter=500)).fit(X, y).predict_proba


def published_recipe(X, y, seed):
    """32 trees of 64 leaves, then a default regression on the leaves of the same rows."""
    trees = lightgbm.LGBMClassifier(n_estimators=32, num_leaves=64, random_state=seed, **QUIET)
    linear = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    linear.fit(trees.fit(X, y).predict(X, pred_leaf=True), y)
    return lambda rows: linear.predict_proba(trees.predict(rows, pred_leaf=True))


def default_fit(X, y, seed, **options):
    return gx.GBDTLRClassifier(random_state=seed, **options).fit(X, y).predict_proba


def one_split(method, name, seed, **options):
    """Normalized entropy, and each class's calibration (of two classes, the second's)."""
    X_train, X_test, y_train, y_test = split(*load(name), seed)
    chances = method(X_train, y_train, seed, **options)(X_test)
    rates = np.bincount(y_test) / len(y_test)
    calibrations = (chances.mean(axis=0) / rates)[1 if len(rates) == 2 else 0 :]
    return log_loss(y_test, chances) / -(rates @ np.log(rates)), calibrations


def measure(method, name, splits, **options):
    """The means over the splits, with the calibration of the class that is furthest from 1."""
    found = [one_split(method, name, seed, **options) for seed in range(splits)]
    entropy, calibrations = (np.mean(part, axis=0) for part in zip(*found, strict=True))
    return entropy, max(calibrations, key=lambda ratio: abs(ratio - 1))


def compare(names, splits):
    rows, missed = [], []
    for name in names:
        methods = (published_recipe, stopped_trees, regrown_trees, regression_alone)
        rivals = [measure(method, name, splits)[0] for method in methods]
        ours, calibration = measure(default_fit, name, splits)
        against_trees, against_best = ours / rivals[1] - 1, ours / min(rivals) - 1
        cells = [f"{rival:.4f}" for rival in rivals] + [f"**{ours:.4f}**"]
        cells += [f"{against_trees:+.1%}", f"{against_best:+.1%}", f"{calibration:.3f}"]
        rows.append([name, *cells])
        if (
            against_best > MOST_ABOVE_BEST
            or abs(calibration - 1) > MOST_MISCALIBRATION
            or (name == "criteo" and against_trees > -LEAST_CRITEO_GAIN)
        ):
            missed.append(name)
    header = ["Table", "Published recipe", "Stopped trees", "Regrown trees", "Regression"]
    header += ["Default fit", "Against stopped trees", "Against the best", "Calibration"]
    print_table(f"Normalized entropy, mean of {splits} splits", header, rows)
    return missed


def down_sampling(splits):
    entropy, calibration = measure(default_fit, "credit", splits, negative_sample_rate=0.1)
    print(f"\nCredit with a tenth of the negatives: {entropy:.4f}, calibration {calibration:.3f}")
    return ["down-sampling"] if abs(calibration - 1) > MOST_MISCALIBRATION else []


def repeated_rows():
    """Each form of a log, against the clean one, on fresh rows."""
    logs = {
        "3 numbers, 2,000 rows": (repeated_logs.measured, 2000),
        "1,500 id pairs, 6,000 rows": (repeated_logs.ads_on_sites, 6000),
        "1,500 id pairs, 100,000 rows": (repeated_logs.ads_on_sites, 100_000),
        "40 id pairs, 6,000 rows": (repeated_logs.few_cells, 6000),
    }
    table, missed = [], []
    for name, (log, rows) in logs.items():
        (X, y), (X_new, y_new) = log(rows, 0), log(100_000, 1)
        forms = {"Clean": (X, y)}
        forms |= {
            kind.capitalize(): repeated_logs.copied(kind, X, y) for kind in repeated_logs.COPIES
        }
        forms["Rolled up"] = repeated_logs.rolled_up(X, y)
        forms["Rolled up by day"] = repeated_logs.rolled_up(X, y, days=7)
        fits = [gx.GBDTLRClassifier(random_state=0).fit(*form) for form in forms.values()]
        entropy = log_loss(y_new, np.full(len(y_new), y_new.mean()))
        found = [log_loss(y_new, fit.predict_proba(X_new)) / entropy for fit in fits]
        claimed = [fit.metrics_["normalized_entropy"] for fit in fits]
        table.append([name, *(f"{a:.3f} ({b:.3f})" for a, b in zip(found, claimed, strict=True))])
        missed += [
            f"{name}: {form}"
            for form, ours in zip(forms, found, strict=True)
            if ours > found[0] * (1 + MOST_ABOVE_CLEAN)
        ]
    print_table("Normalized entropy (and what metrics_ says)", ["Log", *forms], table)
    return missed


def drift(days=10, rows=20_000):
    """Each day is scored by models that have seen only the days before it."""
    trained = gx.GBDTLRClassifier(categorical=ID_COLUMNS, random_state=0).fit(*click_log(5 * rows))
    stale = gx.convert(trained)
    results = {}
    for step in (0, 0.003, None, 0.3):
        results[step] = []
        for pace in (1, 0):
            model, entropies = stale, []
            for day in range(1, days + 1):
                X, y = click_log(rows, seed=day, day=pace * day)
                loss = log_loss(y, gx.Scorer(model).predict(X))
                entropies.append(loss / log_loss(y, np.full(rows, y.mean())))
                model = model if step == 0 else gx.refit(model, X, y, step=step)
            results[step].append(np.mean(entropies))
    names = {0: "Stale", None: "Refit, default step"}
    table = [
        [names.get(step, f"Refit, step {step}"), *(f"{entropy:.4f}" for entropy in found)]
        for step, found in results.items()
    ]
    print_table(f"Normalized entropy over {days} days", ["Model", "Drifting", "Steady"], table)
    return [] if results[None][0] < results[0][0] else ["refit"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join((*REAL, *OTHERS)))
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the rivals warn of merged bins and unfinished solvers
    print(machine("lightgbm", "scikit-learn"))
    missed = compare(arguments.tables or (*REAL, *OTHERS), arguments.splits)
    if not arguments.tables:
        missed += down_sampling(arguments.splits) + repeated_rows() + drift()
    print(f"\nGoals missed: {', '.join(missed) or 'none'}")


if __name__ == "__main__":
    main()
