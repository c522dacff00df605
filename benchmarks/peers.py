"""Other engines, each set up for one thread. Each takes a LightGBM file and gives a function."""

import hashlib
import json
import os
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

from gbdtlr_export.model import float32

LLEAVES_PYTHON = os.environ.get("LLEAVES_PYTHON", ".venv-lleaves/bin/python")

# Compiling 76,000 splits takes each many minutes and lleaves 7 GB, for code that is slower than
# lignum's interpreter.
SLOW_COMPILERS, MOST_SPLITS_TO_COMPILE = ("lleaves", "lignum compiled", "TL2cgen"), 50_000


def _compiled(path, suffix):
    """Where to keep code that was compiled for exactly this model."""
    return path.with_suffix(f".{hashlib.sha256(path.read_bytes()).hexdigest()[:8]}.{suffix}")


def _for_float32(path, *, strict=False):
    """Thresholds that are exact for a peer that tests `x <= t` in float32, or `x < t` if strict."""

    def rounded(line):
        below = float32.floor(np.array(line[1].split(), float))
        exact = np.nextafter(below, np.float32(np.inf)) if strict else below
        return "threshold=" + " ".join(map(repr, exact.tolist()))

    text = re.sub(r"^threshold=(.*)$", rounded, path.read_text(), flags=re.MULTILINE)
    return lightgbm.Booster(model_str=re.sub(r"tree_sizes=.*\n", "", text))


def lightgbm_itself(path):
    return partial(lightgbm.Booster(model_file=path).predict, num_threads=1)


def onnx_runtime(path):
    import onnxmltools
    import onnxruntime
    from onnxmltools.convert.common.data_types import FloatTensorType

    stored = _compiled(path, "onnx")
    if not stored.exists():
        booster = _for_float32(path)
        inputs = [("rows", FloatTensorType([None, booster.num_feature()]))]
        graph = onnxmltools.convert_lightgbm(booster, initial_types=inputs, zipmap=False)
        stored.write_bytes(graph.SerializeToString())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(stored, options)
    wanted = [session.get_outputs()[-1].name]
    return lambda rows: session.run(wanted, {"rows": rows})[0]


def lignum_interpreted(path):
    import lignum

    return partial(lignum.load(str(path)).predict, n_jobs=1)


def lignum_compiled(path):
    import lignum

    model = lignum.load(str(path))
    model.compile(work_dir=str(path.parent / "lignum"))
    return partial(model.predict, n_jobs=1)


def onedal(path):
    import daal4py

    daal4py.daalinit(1)
    model = daal4py.mb.convert_model(_for_float32(path, strict=True))
    return model.predict if model.is_regressor_ else model.predict_proba


def tl2cgen_compiled(path):
    import tl2cgen
    import treelite

    library = _compiled(path, "so")
    if not library.exists():
        model = treelite.frontend.load_lightgbm_model(path)
        tl2cgen.export_lib(model, "gcc", library, {"parallel_comp": 32, "quantize": 1})
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows))


# Each with the float types that it takes without a copy.
PEERS = {
    "LightGBM": (lightgbm_itself, [np.float64]),
    "ONNX Runtime": (onnx_runtime, [np.float32]),
    "lignum": (lignum_interpreted, [np.float64]),
    "lignum compiled": (lignum_compiled, [np.float64]),
    "oneDAL": (onedal, [np.float32, np.float64]),
    "TL2cgen": (tl2cgen_compiled, [np.float64]),
}


def lleaves_results(path, rows, sizes):
    """Its answers, and its (median, 99th percentile) seconds for each batch size."""
    with tempfile.TemporaryDirectory() as folder:
        rows_file, answers_file = Path(folder, "rows.npy"), Path(folder, "answers.npy")
        np.save(rows_file, rows)
        files = (path, _compiled(path, "lleaves"), rows_file, answers_file)
        command = [LLEAVES_PYTHON, "-m", "benchmarks.lleaves_worker", *map(str, (*files, *sizes))]
        times = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return np.load(answers_file), {size: times[str(size)] for size in sizes}


def agrees(answers, expected):
    """Whether a peer is right, to the precision of float32."""
    answers = np.reshape(answers, (len(expected), -1))
    answers = answers[:, -1] if expected.ndim == 1 else answers
    return bool(np.abs(answers - expected).max() < 1e-5)
