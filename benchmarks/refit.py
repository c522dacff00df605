"""How much of a daily retrain's gain `refit` recovers, and what it does on generated logs.

    python -m benchmarks.refit [--april]

Prints Markdown tables, and names any goal that is missed. KuaiRand is looked for as the tests look
for it. The retrained models' losses are kept in benchmarks/.cache until the trainer changes.
"""

import argparse
import time
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import gbdtlr_export as gx
from benchmarks.models import CACHE
from benchmarks.timing import machine, print_table
from gbdtlr_export.synthetic import ID_COLUMNS, click_log
from tests.support.shared import shared_path

KUAIRAND_IDS = ["user_id", "video_id", "author_id", "tab"]
LEAST_RECOVERED = 0.5
UPDATES = {
    "Stale": lambda model, X, y: model,
    "Refit, `max_ids=0`": partial(gx.refit, max_ids=0),
    "Refit": gx.refit,
}


def kuairand_days(month):
    """Features and labels, for each day in China's time."""
    frame = pd.read_parquet(shared_path(f"data/kuairand_{month}.parquet"))
    day = (frame.pop("time") + pd.Timedelta(hours=8)).dt.day_of_year
    day = day.clip(lower=day.min() + 1)  # each file starts a little before midnight
    return [(rows, rows.pop("is_click").to_numpy()) for _, rows in frame.groupby(day)]


def trained(days):
    X, y = pd.concat([X for X, _ in days]), np.concatenate([y for _, y in days])
    return gx.convert(gx.GBDTLRClassifier(categorical=KUAIRAND_IDS, random_state=0).fit(X, y))


def loss(model, X, y):
    return log_loss(y, gx.Scorer(model).predict(X))


def daily_losses(model, days, update):
    """Each day is scored by a model that has seen only the days before. Also the CPU seconds."""
    losses, seconds = [loss(model, *days[0])], 0
    for yesterday, today in pairwise(days):
        start = time.process_time()
        model = update(model, *yesterday)
        seconds += time.process_time() - start
        losses.append(loss(model, *today))
    return np.array([*losses, seconds / (len(days) - 1)])


def retrained_losses(stale, past, days):
    path, seen = CACHE / f"retrained-{stale.id[:16]}.npy", list(past)

    def retrain(_, X, y):
        seen.append((X, y))
        return trained(seen)

    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        np.save(path, daily_losses(stale, days, retrain))
    return np.load(path)


def kuairand(past, days):
    stale, sizes = trained(past), [len(y) for _, y in days]
    found = {name: daily_losses(stale, days, update) for name, update in UPDATES.items()}
    found["Retrained daily"] = retrained_losses(stale, past, days)
    means = {name: np.average(each[:-1], weights=sizes) for name, each in found.items()}
    gain = means["Stale"] - means["Retrained daily"]
    shares = {name: (means["Stale"] - mean) / gain for name, mean in means.items()}
    table = [
        [name, f"{means[name]:.4f}", f"{each[-2]:.4f}", f"{shares[name]:.0%}", f"{each[-1]:.1f}"]
        for name, each in found.items()
    ]
    header = ["Model", "Log loss", "On the last day", "Of the retrain's gain", "CPU seconds a day"]
    print_table(f"KuaiRand, {len(days)} days after training on {len(past)}", header, table)
    return [] if shares["Refit"] >= LEAST_RECOVERED else ["KuaiRand"]


def generated(days=10, rows=20_000):
    fitted = gx.GBDTLRClassifier(categorical=ID_COLUMNS, random_state=0).fit(*click_log(5 * rows))
    stale = gx.convert(fitted)
    updates = UPDATES | {f"Refit, step {s}": partial(gx.refit, step=s) for s in (0.003, 0.3)}
    found = {name: [] for name in updates}
    for pace in (1, 0):
        log = [click_log(rows, seed=day, day=pace * day) for day in range(1, days + 1)]
        entropies = [log_loss(y, np.full(rows, y.mean())) for _, y in log]
        for name, update in updates.items():
            found[name].append(np.mean(daily_losses(stale, log, update)[:-1] / entropies))
    table = [[name, *(f"{entropy:.4f}" for entropy in each)] for name, each in found.items()]
    print_table(f"Normalized entropy over {days} days", ["Model", "Drifting", "Steady"], table)
    return [] if found["Refit"][0] < found["Stale"][0] else ["drift"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--april", action="store_true", help="leave May unseen, to try settings")
    april = kuairand_days("april")
    days = (april[:3], april[3:]) if parser.parse_args().april else (april, kuairand_days("may"))
    print(machine("lightgbm"))
    missed = kuairand(*days) + generated()
    print(f"\nGoals missed: {', '.join(missed) or 'none'}")


if __name__ == "__main__":
    main()
