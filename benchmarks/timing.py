"""Timing and reporting. NumPy only, since a peer with an environment of its own uses it too."""

import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

ROUNDS = 7


def call_times(function, inputs, seconds):
    """Seconds for each call, going round the inputs so that no row stays in the cache."""
    clock, times = time.perf_counter, []
    start = clock()
    function(inputs[-1])
    if (warm_up := clock() - start) > 10 * seconds:
        return [warm_up]  # a call this long has warmed itself up
    deadline = clock() + seconds
    while not times or clock() < deadline:
        argument = inputs[len(times) % len(inputs)]
        start = clock()
        function(argument)
        times.append(clock() - start)
    return times


def race(contenders, seconds=0.05, rounds=ROUNDS):
    """Call times for each `name: (function, inputs)`, taking turns so that noise is shared."""
    times = {name: [] for name in contenders}
    for turn in range(rounds):
        for name, (function, inputs) in contenders.items():
            if turn < 3 or sum(times[name]) < 20 * seconds * rounds:
                shift = turn * len(inputs) // rounds
                times[name] += call_times(function, inputs[shift:] + inputs[:shift], seconds)
    return times


def medians(contenders, **options):
    return {name: float(np.median(times)) for name, times in race(contenders, **options).items()}


def batches(rows, size):
    return [rows[start : start + size] for start in range(0, len(rows) - size + 1, size)]


def figure(value):
    """Three significant digits."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def print_table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def machine(*packages):
    """The processor and the versions, to print beside a table."""
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    found = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", info, re.MULTILINE))
    name = found.get("model name", platform.processor())
    if "cpu family" in found:
        name += f" (family {found['cpu family']}, model {found['model']})"
    versions = ", ".join(f"{package} {version(package)}" for package in packages)
    return f"{name}; Python {platform.python_version()}, {versions}"
