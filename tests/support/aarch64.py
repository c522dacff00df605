"""The scoring kernels, compiled for 64-bit Arm and run under QEMU."""

import subprocess
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numba.np.arrayobj import reshape_unchecked

from gbdtlr_export.jit import helper
from gbdtlr_export.jit.ahead_of_time import compile_object
from gbdtlr_export.jit.memory import retyped
from gbdtlr_export.jit.packing import F64, I32, Packed
from gbdtlr_export.jit.targets import NEON
from gbdtlr_export.native.platforms import platform_named
from gbdtlr_export.scoring.kernels.blocks import score_blocks
from gbdtlr_export.scoring.kernels.rows import score_rows
from gbdtlr_export.scoring.program.jobs import LEAVES, BlockJob, RowJob

COMPILER, EMULATOR = "aarch64-linux-gnu-gcc", "qemu-aarch64"

_BASE = 2**32


@dataclass(eq=False)
class _Call(Packed):
    rows: F64
    count: int
    width: int
    wanted: int
    scores: F64
    outputs: int
    leaf_ids: I32
    leaves: I32
    trees: int


def build(folder):
    """The path of a program that holds both kernels."""
    objects = [folder / "by_rows.o", folder / "by_blocks.o"]
    for path, kernel, job in zip(
        objects, (score_rows, score_blocks), (RowJob, BlockJob), strict=True
    ):
        path.write_bytes(_object_code(kernel, job, path.stem))
    driver, program = Path(__file__).with_suffix(".c"), folder / "kernels"
    subprocess.run([COMPILER, "-O2", "-static", driver, *objects, "-o", program], check=True)
    return program


def run(program, engine, rows, wanted, leaf_count=0, emulator_flags=()):
    """What `engine` would give for float64 rows: scores, or the forest's `leaf_count` leaves."""
    job, (count, width) = engine.jobs.take(), rows.shape
    by_blocks = count >= engine.program.fewest_for_block
    trees = len(engine.program.leaf_starts) if wanted == LEAVES else 0
    outputs = 0 if wanted == LEAVES else len(engine.program.weights.bias)
    scores, leaves, leaf_ids = (
        np.zeros(count * outputs),
        np.zeros(count * trees),
        np.arange(leaf_count),
    )
    call = _Call(rows, count, width, wanted, scores, outputs, leaf_ids, leaves, trees)

    image = _Image()
    addresses = image.place(job.blocks if by_blocks else job.rows), image.place(call)
    arguments = map(str, (_BASE, len(image.memory), *addresses, "blocks" if by_blocks else "rows"))
    command = [EMULATOR, *emulator_flags, program, *arguments]
    after = subprocess.run(command, input=image.memory, stdout=subprocess.PIPE, check=True).stdout
    results = call.leaves if trees else call.scores
    found = np.frombuffer(after, results.dtype, len(results), image.place(results) - _BASE)
    return found.reshape(count, -1)


class _Image:
    """Copies of `Packed` objects and their arrays, as they will lie from `_BASE` on."""

    def __init__(self):
        self.memory, self._addresses = bytearray(), {}

    def place(self, value):
        if id(value) not in self._addresses:
            data = value
            if isinstance(value, Packed):
                data = value.directory.copy()
                for at, field in enumerate(fields(value)):
                    if isinstance(part := getattr(value, field.name), Packed | np.ndarray):
                        data[2 * at] = self.place(part)
            self._addresses[id(value)] = _BASE + len(self.memory)
            self.memory += data.tobytes() + bytes(-data.nbytes % 64)
        return self._addresses[id(value)]


def _object_code(kernel, job, name):
    score = helper(kernel)

    def entry(job, call):
        rows = reshape_unchecked(call.rows, (call.count, call.width), (8 * call.width, 8))
        scores = reshape_unchecked(call.scores, (call.count, call.outputs), (8 * call.outputs, 8))
        leaves = reshape_unchecked(call.leaves, (call.count, call.trees), (4 * call.trees, 4))
        score(job, retyped(rows, np.uint8), call.wanted, scores, call.leaf_ids, leaves)

    processor = platform_named("linux-aarch64").processors[NEON]
    return compile_object(entry, (job.numba_type(NEON), _Call.numba_type()), name, processor)
