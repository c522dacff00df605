"""Times lleaves, whose llvmlite cannot share an environment with today's Numba."""

import json
import sys
from functools import partial

import lleaves
import numpy as np

from benchmarks.timing import batches, race

if __name__ == "__main__":
    model_file, compiled_file, rows_file, answers_file, *sizes = sys.argv[1:]
    model = lleaves.Model(model_file)
    model.compile(cache=compiled_file)
    rows, predict = np.load(rows_file), partial(model.predict, n_jobs=1)
    np.save(answers_file, predict(rows))
    times = race({size: (predict, batches(rows, int(size))) for size in sizes})
    print(
        json.dumps({size: np.percentile(found, [50, 99]).tolist() for size, found in times.items()})
    )
