"""Time `gbdtlr score` beside only reading the same file, and watch its memory as files grow.

    python -m benchmarks.command_line [--rows N ...] [--runs N] [--data FILE --label COL]

Each run is a new process, so start-up counts on both sides. The reader is DuckDB with its own
typing, streaming every column into Arrow batches that it throws away.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from benchmarks.timing import figure, machine, print_table

GBDTLR = [sys.executable, "-m", "gbdtlr_export.cli"]
READ = """
import sys, duckdb
for batch in duckdb.sql(f"FROM '{sys.argv[1]}'").to_arrow_reader(65536):
    pass
"""
# A child's peak memory starts from its parent's, so files are made in a process of their own too.
SAMPLE = """
import sys, pyarrow.parquet
from gbdtlr_export.synthetic import click_log
table, clicks = click_log(200_000)
pyarrow.parquet.write_table(table.append_column("click", [clicks]), sys.argv[1])
"""
REPEAT = """
import sys, duckdb
source, rows, target = sys.argv[1:]
duckdb.sql(f"CREATE TABLE sample AS FROM '{source}'")
duckdb.sql("CREATE TABLE stack AS FROM sample LIMIT 0")
while duckdb.sql("SELECT count(*) FROM stack").fetchall()[0][0] < int(rows):
    duckdb.sql("INSERT INTO stack FROM sample ORDER BY random()")
duckdb.sql(f"COPY (FROM stack LIMIT {rows}) TO '{target}'")
"""


def run(*command):
    """Seconds, CPU seconds and peak megabytes."""
    start = perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(errors.decode())
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", help="a table to repeat (default: the synthetic click log)")
    parser.add_argument("--label", default="click")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        sample, model = args.data or Path(scratch, "sample.parquet"), Path(scratch, "model")
        if not args.data:
            run(sys.executable, "-c", SAMPLE, sample)
        run(*GBDTLR, "train", sample, "--label", args.label, "--out", model)
        run(*GBDTLR, "score", model, sample)  # compiles the kernels
        table = []
        for kind in ("csv", "parquet"):
            for rows in args.rows:
                data, out = Path(scratch, f"data.{kind}"), Path(scratch, f"scores.{kind}")
                run(sys.executable, "-c", REPEAT, sample, str(rows), data)
                runs = [
                    (
                        *run(sys.executable, "-c", READ, data),
                        *run(*GBDTLR, "score", model, data, "--out", out),
                    )
                    for _ in range(args.runs)
                ]
                _, read, _, wall, score, peak = map(median, zip(*runs, strict=True))
                figures = (read, score, score / read, peak, wall)
                table.append((kind, f"{rows:,}", *map(figure, figures)))
    print_table(
        f"{machine('duckdb', 'pyarrow')}; {os.cpu_count()} cores; median of {args.runs} runs",
        ("File", "Rows", "Read, CPU s", "Score, CPU s", "Ratio", "Peak memory, MB", "Score, s"),
        table,
    )


if __name__ == "__main__":
    main()
