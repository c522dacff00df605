"""Fitting one method on one split, and keeping the rivals' results, which take long."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import numpy as np
from sklearn.metrics import log_loss

import gbdtlr_export as gx
from benchmarks.quality_tables import divided

CACHE = Path(__file__).parent / ".cache" / "quality"


class Result(NamedTuple):
    """`calibration` is of the class that is furthest from 1; of two classes, the second's."""

    loss: float
    calibration: float
    seconds: float
    fitted: Any


def default_fit(X, y, seed, **options):
    return gx.GBDTLRClassifier(random_state=seed, **options).fit(X, y)


def run(method, name, seed, **options):
    X_train, X_test, y_train, y_test = divided(name, seed)
    started = time.process_time()
    fitted = method(X_train, y_train, seed, **options)
    seconds = time.process_time() - started
    chances, rates = fitted.predict_proba(X_test), np.bincount(y_test) / len(y_test)
    calibrations = (chances.mean(axis=0) / rates)[1 if len(rates) == 2 else 0 :]
    calibration = max(calibrations, key=lambda ratio: abs(ratio - 1))
    return Result(log_loss(y_test, chances), calibration, seconds, fitted)


def path_of(label, name, seed):
    return CACHE / f"{label}-{name}-{seed}.joblib"


def keep(result, path):
    CACHE.mkdir(parents=True, exist_ok=True)
    joblib.dump(result, path)


def cached_run(method, name, seed):
    if not (path := path_of(method.__name__, name, seed)).exists():
        keep(run(method, name, seed), path)
    return joblib.load(path)


def mean(results, field="loss"):
    return float(np.mean([getattr(result, field) for result in results]))
