"""How often `drift` fails on fresh rows of the real tables, and how often on broken ones.

python -m benchmarks.drift
"""

import logging
from collections import defaultdict

import numpy as np
from lightgbm import LGBMClassifier

import gbdtlr_export as gx
from benchmarks.quality_tables import load

TABLES = ("criteo", "amazon", "kuairand", "adult", "credit", "porto_seguro", "higgs", "covtype")
# Training rows, and whether the model is the default one or a converted LightGBM.
MODELS = ((40, True), (150, True), (150, False), (1000, True), (1000, False), (5000, False))
SIZES = (1, 30, 300, 2000)
FEWEST_FOR_BREAKS = 1000


def trained(X, y, is_default):
    known = {name: X[name].cat.remove_unused_categories() for name in X.select_dtypes("category")}
    X = X.assign(**known)
    if is_default:
        return gx.GBDTLRClassifier(random_state=0).fit(X, y).to_model()
    trees = LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    return gx.convert(trees.fit(X, y), example=X, check=False)


def breaks(model, rows):
    """Each kind of break, done to the columns of greatest effect that it suits."""
    used = [each.column for each in gx.summarize(model, top=0).importance if each.effect > 0]
    ids = [name for name in used if rows[name].dtype == "category"]
    numbers = [name for name in used if name not in ids]
    first, second = (numbers if len(numbers) > 1 else ids)[:2]
    yield "A column is missing", {used[0]: None}
    yield "A column is constant", {used[0]: rows[used[0]].iloc[0]}
    yield "Two columns are swapped", {first: rows[second], second: rows[first]}
    if numbers:
        yield "A column is 100 times as large", {numbers[0]: rows[numbers[0]] * 100}
    if ids:
        yield "Every id is new", {ids[0]: rows[ids[0]].cat.rename_categories("new {}".format)}


def main():
    logging.disable(logging.WARNING)
    random, fails = np.random.default_rng(0), defaultdict(lambda: defaultdict(list))
    for name in TABLES:
        X, y = load(name)
        for count, is_default in MODELS:
            train, rest = np.split(random.permutation(len(y)), [count])
            if not np.ptp(y[train]):
                continue
            model = trained(X.iloc[train], y[train], is_default)
            for size in SIZES:
                rows = X.iloc[random.choice(rest, size, replace=False)]
                fails["Nothing"][size].append(not gx.drift(model, rows).ok)
                for kind, changes in breaks(model, rows) if count >= FEWEST_FOR_BREAKS else ():
                    found = gx.drift(model, rows.assign(**changes)).drifted
                    fails[kind][size].append(not changes.keys().isdisjoint(found))
    print("| What is wrong |", " | ".join(f"{size:,}" for size in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for kind, by_size in fails.items():
        print(f"| {kind} |", " | ".join(f"{sum(v)} of {len(v)}" for v in by_size.values()), "|")


if __name__ == "__main__":
    main()
