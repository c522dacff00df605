"""`spark.score` beside a pandas UDF over LightGBM, on local Spark. Prints a Markdown table.

python -m benchmarks.spark [ROWS]
"""

import statistics
import sys
import time

import lightgbm
import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import functions

import gbdtlr_export as gx
from benchmarks.timing import figure, machine, print_table
from gbdtlr_export.integrations.spark import score
from gbdtlr_export.synthetic import click_log
from tests.support.local_spark import local_spark
from tests.support.shared import SHARED, real_table

CORES, REPEATS = 2, 3


def lightgbm_scores(columns, booster, categories):
    """The rival at its best: a loaded booster, and category lookups that were built ahead."""
    encoded = [
        column.to_numpy(float) if known is None else known.get_indexer(column)
        for column, known in zip(columns, categories, strict=True)
    ]
    return pd.Series(booster.predict(np.column_stack(encoded), num_threads=1))


def tables():
    table, labels = click_log(50_000)
    yield "Synthetic click log", table.to_pandas().astype({"ad_id": "str"}), labels
    if (SHARED / "data").exists():
        yield "Criteo", *real_table("criteo")


def train(table, labels):
    frame = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    settings = {"num_leaves": 12, "learning_rate": 0.05, "feature_fraction": 0.7, "verbose": -1}
    data = lightgbm.Dataset(frame, labels)
    booster = lightgbm.train({"objective": "binary"} | settings, data, 500)
    categories = [getattr(dtype, "categories", None) for dtype in frame.dtypes]
    return gx.convert(booster, example=frame), (booster, categories)


def job_seconds(scored):
    start = time.perf_counter()
    scored.write.format("noop").mode("overwrite").save()
    return time.perf_counter() - start


def scoring_seconds(frame, model, rival):
    """The workers' processor time from a batch of raw values to its scores: ours, theirs."""

    def time_both(batches):
        scorer, route = gx.Scorer(model, threads=1), rival.value
        for batch in batches:
            columns = [column for _, column in batch.to_pandas().items()]
            start = time.process_time()
            scorer.predict(batch)
            middle = time.process_time()
            lightgbm_scores(columns, *route)
            end = time.process_time()
            yield pa.record_batch({"ours": [middle - start], "theirs": [end - middle]})

    return frame.mapInArrow(time_both, "ours double, theirs double").groupBy().sum().first()[:]


def measure(spark, table, labels, rows):
    model, route = train(table, labels)
    rival = spark.sparkContext.broadcast(route)
    sample = table.sample(rows, replace=True, random_state=0, ignore_index=True)
    frame = spark.createDataFrame(pa.table(sample)).repartition(4 * CORES).localCheckpoint()

    @functions.pandas_udf("double")
    def predict(*columns: pd.Series) -> pd.Series:
        return lightgbm_scores(columns, *rival.value)

    ours = score(frame, model)
    theirs = frame.withColumn("prediction", predict(*frame.columns))
    gap = functions.max(functions.abs(ours.prediction - predict(*frame.columns)))
    if not (worst := ours.select(gap).first()[0]) <= 1e-12:
        sys.exit(f"The scores differ by {worst}.")
    runs = [
        (*scoring_seconds(frame, model, rival), job_seconds(ours), job_seconds(theirs))
        for _ in range(REPEATS)
    ]
    return [statistics.median(times) for times in zip(*runs, strict=True)]


def compared(ours, theirs, unit=1):
    return f"{figure(ours * unit)} / {figure(theirs * unit)} ({theirs / ours:.1f}x)"


def main(rows=200_000):
    found = []
    with local_spark(CORES) as spark:
        for name, table, labels in tables():
            ours, theirs, *jobs = measure(spark, table, labels, rows)
            found.append(
                [name, table.shape[1], compared(ours, theirs, 1e6 / rows), compared(*jobs)]
            )
    title = f"{rows:,} rows on local[{CORES}], ours / theirs. {machine('pyspark', 'lightgbm')}"
    print_table(title, ["Table", "Columns", "Scoring, µs a row", "Whole job, s"], found)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
