"""CatBoost's default models on real tables: `Scorer` beside CatBoost itself and lignum.

    python -m benchmarks.catboost_models [MODEL ...]

Each model is trained on the first run, which takes a few minutes, and kept in `.cache`. All run on
one thread, from raw values to probabilities. Each engine is timed on every container that it takes,
and its fastest counts.
"""

import sys
from contextlib import suppress
from functools import partial
from itertools import product

import catboost
import numpy as np
import pyarrow as pa

import gbdtlr_export as gx
from benchmarks.models import CACHE
from benchmarks.peers import agrees, lignum_interpreted
from benchmarks.quality_tables import as_text, divided
from benchmarks.timing import batches, figure, machine, medians, print_table

# A table, and what differs from CatBoost's defaults.
MODELS = {
    "higgs": ("higgs", {}),
    "higgs_depthwise": ("higgs", {"grow_policy": "Depthwise", "iterations": 300}),
    "covtype": ("covtype", {"iterations": 200}),
    "amazon": ("amazon", {}),
    "criteo": ("criteo", {}),
}
BATCH = 4000
SIZES = (1, 100, 500, BATCH)


def trained(name):
    """The model, the path of its JSON, its training table, and `BATCH` other rows."""
    table, options = MODELS[name]
    train, test, labels, _ = divided(table, 0)
    binary, text = (CACHE / f"catboost_{name}.{kind}" for kind in ("cbm", "json"))
    if not binary.exists():
        CACHE.mkdir(exist_ok=True)
        options = options | {"cat_features": list(train.select_dtypes("category"))}
        quiet = {"thread_count": 1, "verbose": False, "allow_writing_files": False}
        catboost.CatBoostClassifier(**options, **quiet).fit(as_text(train), labels).save_model(
            binary
        )
    trees = catboost.CatBoostClassifier().load_model(binary)
    if not text.exists():
        trees.save_model(text, "json")
    return trees, text, as_text(train), as_text(test.iloc[np.arange(BATCH) % len(test)])


def containers(rows, has_categories, size):
    """The rows in batches of this size, in each container. One row also comes by itself."""
    kinds = (object,) if has_categories else (np.float32, np.float64)
    forms = [batches(np.ascontiguousarray(rows, kind), size) for kind in kinds]
    if size == 1:
        return [*forms, rows.to_numpy(object).tolist(), rows.to_dict("records")]
    if has_categories:
        frames = batches(rows, size)
        forms += [frames, [pa.Table.from_pandas(f, preserve_index=False) for f in frames]]
    return forms


def engines(trees, path, train):
    """Each engine's ways to score."""
    scorer = gx.Scorer(gx.convert(trees, example=train, check=False), threads=1)
    found = {
        "Scorer": [scorer.predict, scorer.predict_one],
        "CatBoost": [partial(trees.predict_proba, thread_count=1)],
    }
    if trees.get_all_params()["grow_policy"] == "SymmetricTree":  # It takes no other.
        found["lignum"] = [lignum_interpreted(path)]
    return found


def fastest_times(functions, forms, expected):
    """Each engine's median seconds for a call, on the container that suits it best."""
    contenders = {}
    for name, ways in functions.items():
        for at, (function, inputs) in enumerate(product(ways, forms)):
            with suppress(TypeError, ValueError, catboost.CatBoostError):  # not one that it takes
                assert agrees(function(inputs[0]), expected), name
                contenders[name, at] = function, inputs
    times = medians(contenders, seconds=0.02, rounds=5)
    return [min(time for (name, _), time in times.items() if name == each) for each in functions]


def main(names):
    lines = []
    for name in names:
        trees, path, train, rows = trained(name)
        functions, expected = engines(trees, path, train), trees.predict_proba(rows)
        expected = expected[:, 1] if expected.shape[1] == 2 else expected
        for size in SIZES:
            forms = containers(rows, bool(trees.get_cat_feature_indices()), size)
            ours, *theirs = times = fastest_times(functions, forms, expected[:size])
            for_a_row = [figure(1e6 * time / size) for time in times] + ["-"] * (3 - len(times))
            lines.append([name, f"{size:,}", *for_a_row, f"{min(theirs) / ours:.1f}x"])
    header = ["Model", "Rows", "Scorer", "CatBoost", "lignum", "Against the faster"]
    print_table(f"Microseconds a row. {machine('catboost', 'pylignum')}", header, lines)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODELS))
