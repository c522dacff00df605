"""One scorer under threads, `fork`, `spawn` and pickling."""

import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gbdtlr_export as gx
from gbdtlr_export.inputs.encoder import Encoder
from tests.support.random_models import edge_rows, random_model

MODEL = random_model(0, trees=200, leaves=30)
ROWS = edge_rows(MODEL, 30_000)


@pytest.fixture(scope="module")
def expected():
    return gx.Scorer(MODEL, threads=1).predict_encoded(ROWS)


@pytest.mark.parametrize("threads", [2, 5, None])
def test_the_thread_count_changes_no_bit(expected, threads):
    assert_array_equal(
        gx.Scorer(MODEL, threads=threads).predict(Encoder(MODEL.schema).decode(ROWS)),
        expected[:, 0],
    )


def test_an_error_in_any_thread_reaches_the_caller():
    for bad_row in (0, -1):
        columns = Encoder(MODEL.schema).decode(ROWS)
        columns["site"][bad_row] = 5
        with pytest.raises(gx.GbdtlrError, match="'site' holds 5"):
            gx.Scorer(MODEL, threads=4).predict(columns)


def test_many_callers_share_a_scorer(expected):
    scorer, columns = gx.Scorer(MODEL, threads=2), Encoder(MODEL.schema).decode(ROWS)

    def call(start):
        stop = start + (3, 700, 20_000)[start % 3]
        assert_array_equal(scorer.predict_encoded(ROWS[start:stop]), expected[start:stop])
        for at in range(start, start + 30):
            assert scorer.predict_one({name: c[at] for name, c in columns.items()}) == expected[at]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(48)))


def score_into(queue, scorer):
    queue.put(scorer.predict_encoded(ROWS))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_process_scores_alike(expected, method):
    scorer = gx.Scorer(MODEL, threads=2)
    scorer.predict_encoded(ROWS)  # starts the threads that a forked child will not have
    context = multiprocessing.get_context(method)
    queue = context.Queue()
    child = context.Process(target=score_into, args=(queue, scorer), daemon=True)
    child.start()
    assert_array_equal(queue.get(timeout=200), expected)
    child.join()


def test_pickling_keeps_the_options():
    scorer = gx.Scorer(MODEL, optional=MODEL.feature_names)
    assert pickle.loads(pickle.dumps(scorer)).predict_one({}) == scorer.predict_one({})


def test_scratch_space_does_not_grow_with_the_batch():
    scorer = gx.Scorer(random_model(0), threads=1)

    def scratch(rows):
        columns = dict.fromkeys(MODEL.feature_names) | {"price": np.zeros(rows)}
        tracemalloc.start()
        output = scorer.predict(columns).nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - output

    assert scratch(3_000_000) < 1.1 * scratch(300_000)


SERVER = """
import sys, numba.core.event, numpy, gbdtlr_export as gx
scorer = gx.Scorer(gx.load(sys.argv[1]))
with numba.core.event.install_recorder("numba:compiler_lock") as compiler:
    for rows in (numpy.full((count, 6), numpy.nan, kind) for count in (1, 999) for kind in "fd"):
        scorer.predict(rows), scorer.predict_leaves(rows), scorer.predict_one(rows[0])
    heavy = {"lightgbm", "sklearn", "onnx", "pandas", "pyarrow"} & set(sys.modules)
    import pyarrow
    for layout in (pyarrow.string(), pyarrow.string_view()):
        columns = {"site": pyarrow.array(["a", None], layout), "user": [1, 2]}
        scorer.predict(dict.fromkeys(scorer.model.feature_names) | columns)
print(sorted(heavy), len(compiler.buffer))
"""


def test_a_server_imports_no_training_library_and_compiles_nothing_on_request(tmp_path):
    gx.save(MODEL, tmp_path / "model")
    output = subprocess.check_output([sys.executable, "-c", SERVER, tmp_path / "model"], text=True)
    assert output.strip() == "[] 0"
