"""`Scorer` on frames of strings beside a peer, and on two threads; `onnx_feed` on wide rows."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

import gbdtlr_export as gx
from benchmarks import peers
from benchmarks.models import MODELS, ROWS, benchmark_model
from benchmarks.timing import batches, figure, machine, medians, print_table
from gbdtlr_export.onnx_export import open_session

CRITEO = ("criteo_32x64", "criteo_500x12")


def _peer_encoders(known):
    """The quickest ways found to turn each library's strings into codes, and its frame type."""
    indexes = {name: pd.Index(values) for name, values in known.items()}
    arrays = {name: pa.array(values, pa.large_string()) for name, values in known.items()}
    casts = [pl.col(n).cast(pl.Enum(v), strict=False).to_physical() for n, v in known.items()]

    def by_arrow(frame):
        table = pa.table(frame)
        columns = zip(table.column_names, table.columns, strict=True)
        coded = {n: pc.index_in(c, arrays[n]) if n in arrays else c for n, c in columns}
        return pa.table(coded)

    def by_pandas(frame):
        return np.column_stack(
            [indexes[n].get_indexer(c) if n in indexes else c for n, c in frame.items()]
        )

    def by_polars(frame):
        return pl.DataFrame(frame).with_columns(casts).to_numpy(order="c")

    return {
        "pandas": (pd.DataFrame, [by_pandas, by_arrow, by_polars]),
        "pandas, object columns": (
            lambda frame: frame.astype(dict.fromkeys(known, object)),
            [by_pandas, by_arrow],
        ),
        "polars": (pl.DataFrame, [by_polars]),
        "Arrow": (pa.table, [by_arrow, by_polars]),
    }


def frames():
    table = []
    for name in CRITEO:
        case = benchmark_model(name)
        scorer = gx.Scorer(case.frame_model, threads=1)
        columns = case.frame_model.schema.columns
        known = {c.name: sorted(c.vocabulary) for c in columns if c.kind == "string"}
        engines = [peers.lignum_interpreted(case.path), peers.lignum_compiled(case.path)]
        for library, (convert, encoders) in _peer_encoders(known).items():
            whole = convert(case.frame)
            routes = {"ours": scorer.predict} | {
                (encoder, engine): lambda frame, e=encoder, p=engine: p(e(frame))
                for encoder in encoders
                for engine in engines
            }
            assert all(peers.agrees(route(whole), case.expected) for route in routes.values())
            cells = []
            for size, unit in ((ROWS, 1e9 / ROWS), (100, 1e6)):
                inputs = batches(whole, size)[:50]
                found = medians({key: (route, inputs) for key, route in routes.items()}, rounds=3)
                ours, best = found.pop("ours"), min(found.values())
                cells += [figure(ours * unit), figure(best * unit), f"**{best / ours:.1f}x**"]
            table.append([name, library, *cells])
    header = ["Model", "Frame", "Ours, ns a row", "Peer", "", "Ours, µs for 100 rows", "Peer", ""]
    print_table("Frames with 26 string columns, encoding included", header, table)


def feeds(width=10_000):
    rows = sparse.random_array((2000, width), density=0.005, format="csr", rng=0)
    trees = lightgbm.LGBMClassifier(n_estimators=5, min_child_samples=2, verbose=-1, n_jobs=1)
    trees.fit(rows, rows[:, ::2].sum(axis=1) > rows[:, 1::2].sum(axis=1))
    session = open_session(gx.to_onnx(gx.convert(trees, check=False)))
    feed, singles = partial(gx.onnx_feed, session), [rows[at : at + 1] for at in range(50)]
    found = medians(
        {
            "The graph": (partial(session.run, None), list(map(feed, singles))),
            "`onnx_feed`, dense": (feed, [row.toarray() for row in singles]),
            "`onnx_feed`, sparse": (feed, singles),
        }
    )
    times = [figure(time * 1e6) for time in found.values()]
    print_table(f"One row of {width:,} columns through ONNX, µs", list(found), [times])


def threads():
    table = []
    with ThreadPoolExecutor(2) as pool:
        for name in MODELS:
            case = benchmark_model(name)
            one, two = (gx.Scorer(case.model, threads=count) for count in (1, 2))
            rows = np.tile(case.rows, (1 if name == "deep_forest" else 4, 1))
            callers = partial(pool.map, one.predict)
            found = medians(
                {
                    "one": (one.predict, [rows]),
                    "two": (two.predict, [rows]),
                    "callers": (lambda rows, call=callers: list(call(np.split(rows, 2))), [rows]),
                }
            )
            table.append(
                [name, *(f"{found['one'] / found[way]:.2f}x" for way in ("two", "callers"))]
            )
    print_table("Two threads against one", ["Model", "`threads=2`", "Two callers"], table)


if __name__ == "__main__":
    pa.set_cpu_count(1)
    assert pl.thread_pool_size() == 1, "Set POLARS_MAX_THREADS=1: every route gets one thread."
    print(machine("numba", "pandas", "polars", "pyarrow", "pylignum"))
    for part in (frames, feeds, threads):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
