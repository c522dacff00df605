"""How `convert` and `verify` grow with the model."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import lightgbm
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

import gbdtlr_export as gx
from benchmarks.timing import figure, machine, print_table
from gbdtlr_export.synthetic import click_log


def dense(rows=20_000):
    return make_classification(rows, 28, n_informative=20, flip_y=0.1, random_state=0)


def clicks():
    table, y = click_log(20_000)
    frame = table.to_pandas()
    names = ["device", "country", "site", "topic", "ad_id"]
    return frame.astype(dict.fromkeys(names, "category")), y


def boosted(trees, leaves):
    return lightgbm.LGBMClassifier(
        n_estimators=trees, num_leaves=leaves, learning_rate=0.05, n_jobs=1, verbose=-1
    )


CASES = {
    "LightGBM 100x31": (boosted(100, 31), dense),
    "LightGBM 1000x31": (boosted(1000, 31), dense),
    "LightGBM 300x255": (boosted(300, 255), dense),
    "LightGBM 500x12, categories": (boosted(500, 12), clicks),
    "Forest, 10 trees of any depth": (RandomForestClassifier(10, random_state=0), dense),
    "Forest, 100 trees of any depth": (RandomForestClassifier(100, random_state=0), dense),
}


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def measure(name):
    threadpool_limits(1)
    estimator, table = CASES[name]
    X, y = table()
    warm_up = boosted(2, 4).fit(X, y)
    gx.verify(gx.convert(warm_up, example=X), warm_up)

    source, fitting = timed(estimator.fit, X, y)
    model, converting = timed(gx.convert, source, example=X)
    report, verifying = timed(gx.verify, model, source)
    if not report.ok or report.leaf_coverage < 1:
        raise SystemExit(str(report))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    counts = f"{model.forest.leaf_count:,}", f"{report.probe_rows:,}"
    return name, *counts, *map(figure, (fitting, converting, verifying, peak))


if __name__ == "__main__":
    header = "Model", "Leaves", "Probe rows", "`fit`, s", "`convert`, s", "`verify`, s", "Peak MB"
    # A process for each, so that each has its own peak of memory.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        title = machine("lightgbm", "scikit-learn", "onnxruntime")
        print_table(title, header, pool.map(measure, CASES))
