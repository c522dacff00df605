"""Instructions a row on 64-bit Arm, counted under QEMU, which can give no timings.

With `--loops`, the busiest stretches of code too: none should move vectors lane by lane.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.models import MODELS, benchmark_model
from benchmarks.timing import figure, print_table
from gbdtlr_export.inputs.encoder import Encoder
from gbdtlr_export.jit.targets import NEON
from gbdtlr_export.model.pruning import pruned
from gbdtlr_export.scoring.engine import Engine
from gbdtlr_export.scoring.program.jobs import PREDICTION
from tests.support import aarch64

SIZES = (512, 100, 1)


def disassembly(program):
    command = ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", program]
    listing = subprocess.check_output(command, text=True)
    kernels = "".join(re.findall(r"(?s)<(?:by_|mem)[^>\n]*>:\n.*?\n\n", listing))
    return {int(at, 16): text for at, text in re.findall(r"(?m)^ +(\w+):\t(.*)$", kernels)}


def executed(program, code, engine, rows):
    """How often each stretch of the kernels' instructions ran."""
    log = program.with_name("log")
    flags = ("-d", "in_asm,exec,nochain", "-D", log)
    aarch64.run(program, engine, rows, PREDICTION, emulator_flags=flags)
    text = log.read_text()
    stretches = {}
    for listing in re.findall(r"(?m)^IN:.*\n((?:0x.*\n)+)", text):
        addresses = tuple(int(at, 16) for at in re.findall(r"(?m)^0x(\w+):", listing))
        stretches[addresses[0]] = addresses
    runs = Counter(int(at, 16) for at in re.findall(r"(?m)^Trace.*?\[\w+/(\w+)/", text))
    return {stretches[start]: count for start, count in runs.items() if start in code}


def print_loops(code, runs, rows):
    total = sum(len(stretch) * count for stretch, count in runs.items())
    for stretch, count in sorted(runs.items()):
        if len(stretch) * count > total / 100:
            kinds = Counter(
                code[at].split()[0] + "(lane)" * bool(re.search(r"[.}][bhsd]?\[\d+\]", code[at]))
                for at in stretch
            )
            mix = ", ".join(f"{times} {kind}" for kind, times in kinds.most_common())
            print(f"{figure(len(stretch) * count / rows):>8} a row at {stretch[0]:x}: {mix}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--loops", action="store_true")
    arguments, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        program = aarch64.build(Path(folder))
        code = disassembly(program)
        for name in arguments.models:
            case = benchmark_model(name)
            engine = Engine.of_model(pruned(case.model), NEON)
            rows = Encoder(case.model.schema).encode(case.rows[: max(SIZES)])
            table.append([name])
            for size in SIZES:
                runs = executed(program, code, engine, rows[:size])
                total = sum(len(stretch) * count for stretch, count in runs.items())
                table[-1].append(figure(total / size))
                if arguments.loops:
                    print(f"{name}, {size} rows")
                    print_loops(code, runs, size)
    print_table("Arm instructions a row", ["Model", *(f"{size} rows" for size in SIZES)], table)
