"""Held-out quality of the default fit, its cost, and its model's speed, beside its rivals'.

    python -m benchmarks.quality [--splits N] [--tables TABLE ...] [--save-baseline] [PART ...]

Prints Markdown tables, and names any goal that is missed. Run it on one thread (OMP_NUM_THREADS=1).
The real tables are looked for as the tests look for them. The rivals' results are kept in
`.cache/quality`: delete it to measure them again. `--save-baseline` keeps the default's too, and
later runs are then held to those.
"""

import argparse
import warnings
from functools import cache

import joblib
import numpy as np
from scipy.stats import gmean
from sklearn.metrics import log_loss

import gbdtlr_export as gx
from benchmarks import quality_rivals as rivals
from benchmarks.quality_tables import (
    AGAINST_CATBOOST,
    AGAINST_THE_HALVES,
    LARGE,
    as_text,
    divided,
    kuairand,
)
from benchmarks.quality_trials import cached_run, default_fit, keep, mean, path_of, run
from benchmarks.timing import batches, figure, machine, medians, print_table
from tests.support import repeated_logs

MOST_ABOVE_BEST, LEAST_BELOW_CATBOOST, MOST_ABOVE_BASELINE = 0.005, 0.01, 0.003
MOST_MISCALIBRATION, MOST_ABOVE_CLEAN, LEAST_SPEEDUP = 0.05, 0.01, 3
BATCH = 1000


@cache
def our_run(name, seed):
    return run(default_fit, name, seed)


def seeds_of(name, options):
    return range(1 if name in LARGE else options.splits)


def chosen(names, options):
    return [name for name in names if name in (options.tables or names)]


def against_catboost(options):
    rows, missed, ratios = [], [], []
    for name in chosen(AGAINST_CATBOOST, options):
        seeds = seeds_of(name, options)
        trees, catboost = (
            [cached_run(method, name, seed) for seed in seeds]
            for method in (rivals.large_trees, rivals.catboost)
        )
        ours = [our_run(name, seed) for seed in seeds]
        above_best = mean(ours) / min(mean(trees), mean(catboost)) - 1
        ratios.append(mean(ours) / mean(catboost))
        seconds = [mean(results, "seconds") for results in (catboost, ours)]
        cells = [f"{mean(trees):.4f}", f"{mean(catboost):.4f}", f"**{mean(ours):.4f}**"]
        cells += [f"{ratios[-1] - 1:+.1%}", f"{above_best:+.1%}", *map(figure, seconds)]
        rows.append([name, *cells, len(ours[0].fitted.crosses_)])
        missed += [f"{name}: loss"] * (above_best > MOST_ABOVE_BEST)
        missed += [f"{name}: CPU time"] * (seconds[1] > seconds[0])
    header = ["Table", "LightGBM", "CatBoost", "Default fit", "Against CatBoost"]
    header += ["Against the best", "CatBoost's CPU s", "Our CPU s", "Crosses"]
    print_table(
        f"Log loss; of the smaller tables, the mean of {options.splits} splits", header, rows
    )
    print(f"\nAgainst CatBoost in the geometric mean: {gmean(ratios) - 1:+.2%}")
    return missed + ["geometric mean"] * bool(gmean(ratios) > 1 - LEAST_BELOW_CATBOOST)


def against_the_baseline(options):
    changes = {}
    for name in chosen(dict.fromkeys(AGAINST_CATBOOST + AGAINST_THE_HALVES), options):
        paths = {seed: path_of("baseline", name, seed) for seed in seeds_of(name, options)}
        if options.save_baseline:
            for seed, path in paths.items():
                keep(our_run(name, seed)._replace(fitted=None), path)
        elif seeds := [seed for seed, path in paths.items() if path.exists()]:
            before = mean([joblib.load(paths[seed]) for seed in seeds])
            changes[name] = mean([our_run(name, seed) for seed in seeds]) / before - 1
    if changes:
        rows = [[name, f"{change:+.2%}"] for name, change in changes.items()]
        print_table("Log loss against the saved baseline", ["Table", "Change"], rows)
    return [f"{name}: baseline" for name in changes if changes[name] > MOST_ABOVE_BASELINE]


def scoring_speed(options):
    """Each scores its own model from the same text, given in whichever form it is faster on."""
    rows, missed = [], []
    for name in chosen(AGAINST_CATBOOST, options):
        theirs = cached_run(rivals.catboost, name, 0).fitted[-1]
        scorer = gx.Scorer(gx.convert(our_run(name, 0).fitted), threads=1)
        X = as_text(divided(name, 0)[1][: 10 * BATCH])
        lists, cells = X.to_numpy(object).tolist(), []

        def catboost(given, model=theirs):
            return model.predict_proba(given, thread_count=1)

        as_objects = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), object))
        for size, forms in (
            (BATCH, [batches(form, BATCH) for form in (X, as_objects, X.to_numpy(object))]),
            (1, [batches(lists, 1)]),
        ):
            racers = {("theirs", at): (catboost, form) for at, form in enumerate(forms)}
            racers |= {("ours", at): (scorer.predict, form) for at, form in enumerate(forms)}
            times = medians(racers)
            slow, fast = (
                min(times[side, at] for at in range(len(forms))) / size * 1e6
                for side in ("theirs", "ours")
            )
            cells += [figure(slow), figure(fast), f"{slow / fast:.1f}x"]
            missed += [f"{name}: speed for {size}"] * (slow < LEAST_SPEEDUP * fast)
        rows.append([name, *cells])
    header = ["Table", f"CatBoost, {BATCH:,} rows", "Scorer", "Ratio", "CatBoost, one row"]
    print_table("Microseconds a row, from raw strings", [*header, "Scorer", "Ratio"], rows)
    return missed


def against_the_halves(options):
    rows, missed = [], []
    for name in chosen(AGAINST_THE_HALVES, options):
        seeds = seeds_of(name, options)
        methods = (rivals.published_recipe, rivals.small_trees, rivals.regression)
        others = [mean([cached_run(method, name, seed) for seed in seeds]) for method in methods]
        ours = [our_run(name, seed) for seed in seeds]
        above_best, calibration = mean(ours) / min(others) - 1, mean(ours, "calibration")
        cells = [*(f"{loss:.4f}" for loss in others), f"**{mean(ours):.4f}**"]
        rows.append([name, *cells, f"{above_best:+.1%}", f"{calibration:.3f}"])
        missed += [f"{name}: halves"] * (above_best > MOST_ABOVE_BEST)
        missed += [f"{name}: calibration"] * (abs(calibration - 1) > MOST_MISCALIBRATION)
    header = ["Table", "Published recipe", "Trees", "Regression", "Default fit"]
    header += ["Against the best", "Calibration"]
    print_table(f"Log loss, mean of {options.splits} splits", header, rows)
    return missed


def by_time(options, days=5, window=6):
    """Each of KuaiRand's last days, scored by models of the few days before it."""
    X, y, times, _ = kuairand()
    day = np.unique(times.dt.date, return_inverse=True)[1]
    losses = {}
    for today in range(day.max() + 1 - days, day.max() + 1):
        past, now = (today - window <= day) & (day < today), day == today
        losses[times[now].iloc[0].strftime("%d %B")] = [
            log_loss(y[now], fit.predict_proba(X[now]))
            for time in (None, times[past])
            for fit in [gx.GBDTLRClassifier(random_state=0).fit(X[past], y[past], time=time)]
        ]
    losses["Mean"] = np.mean(list(losses.values()), axis=0)
    rows = [[name, f"{a:.4f}", f"{b:.4f}", f"{b / a - 1:+.2%}"] for name, (a, b) in losses.items()]
    print_table("Log loss on the next day", ["Day", "Ignoring time", "With time", "Change"], rows)
    return ["time"] * bool(losses["Mean"][1] > losses["Mean"][0])


def down_sampling(options):
    loss, calibration, *_ = run(default_fit, "credit", 0, negative_sample_rate=0.1)
    print(f"\nCredit with a tenth of the negatives: {loss:.4f}, calibration {calibration:.3f}")
    return ["down-sampling"] if abs(calibration - 1) > MOST_MISCALIBRATION else []


def repeated_rows(options):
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


PARTS = {
    "catboost": against_catboost,
    "speed": scoring_speed,
    "halves": against_the_halves,
    "baseline": against_the_baseline,
    "time": by_time,
    "sampling": down_sampling,
    "repeats": repeated_rows,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--tables", nargs="+", choices={*AGAINST_CATBOOST, *AGAINST_THE_HALVES})
    parser.add_argument("--splits", type=int, default=2)
    parser.add_argument("--save-baseline", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # the rivals warn of merged bins and unfinished solvers
    print(machine("lightgbm", "catboost", "scikit-learn"))
    default_fit(*repeated_logs.ads_on_sites(6000, 0), 0)  # so that compiling is not timed
    missed = [goal for part in options.parts or PARTS for goal in PARTS[part](options)]
    print(f"\nGoals missed: {', '.join(missed) or 'none'}")


if __name__ == "__main__":
    main()
