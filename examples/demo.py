"""Train on a synthetic click log, export, verify, and time the Numba and ONNX scorers."""

import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import onnxruntime

import gbdtlr_export as gx
from gbdtlr_export.synthetic import click_log


def microseconds(score, requests):
    """The median time of one call."""
    times = []
    for request in requests:
        start = perf_counter()
        score(request)
        times.append(perf_counter() - start)
    return median(times) * 1e6


impressions, clicks = click_log(20_000, seed=0)
later, later_clicks = click_log(10_000, seed=1)

print(f"Training on {len(impressions):,} impressions: numbers, strings, ids and missing values.")
classifier = gx.GBDTLRClassifier(categorical=["ad_id"], random_state=0).fit(impressions, clicks)

print("Saving and exporting. The first run compiles the kernels, and later runs reuse them.")
with tempfile.TemporaryDirectory() as folder:
    artifact, exported = Path(folder, "ctr.gbdtlr"), Path(folder, "ctr.onnx")
    gx.save(gx.convert(classifier), artifact)
    model = gx.load(artifact)
    gx.to_onnx(model, exported)
    for path in (artifact, exported):
        print(f"  {path.name:<12}{path.stat().st_size / 1000:>6,.0f} kB")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported, options)

parity = gx.verify(model, classifier, later, exported=session)
print(f"\n{parity}")
print(f"\nOn new impressions:\n{gx.evaluate(model, later, later_clicks)}")

scorer = gx.Scorer(model, threads=1)
print("\nMicroseconds a call on one thread, from raw values (for ONNX, already in tensors):")
print(f"{'rows':>8}{'Numba':>12}{'ONNX Runtime':>14}{'Python model':>14}")
for rows, calls in ((1, 500), (100, 100), (5_000, 6)):
    batches = [later.slice(call * rows % len(later), rows) for call in range(calls)]
    if rows == 1:
        numba = microseconds(scorer.predict_one, later[:calls].to_pylist())
    else:
        numba = microseconds(scorer.predict, batches)
    feeds = [gx.onnx_feed(session, batch) for batch in batches]
    onnx = microseconds(lambda feed: session.run(["prediction"], feed), feeds)
    python = microseconds(classifier.predict_proba, batches[:6])
    print(f"{rows:>8,}{numba:>12,.1f}{onnx:>14,.1f}{python:>14,.1f}")

if not parity.ok:
    raise SystemExit("The scorers do not agree with the Python model.")
