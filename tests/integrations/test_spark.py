"""`score` on real, local Spark."""

from importlib import import_module

import lightgbm
import numpy as np
import pyarrow as pa
import pytest

import gbdtlr_export as gx
from gbdtlr_export.synthetic import ID_COLUMNS, click_log
from tests.support.exactness import assert_exact
from tests.support.external import require_installed
from tests.support.local_spark import local_spark

pytestmark = pytest.mark.integrations


@pytest.fixture(scope="module")
def spark():
    require_installed(modules=("pyspark",), programs=("java",))
    with local_spark() as session:
        session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", "64")
        yield session


@pytest.fixture(scope="module")
def score(spark):
    return import_module("gbdtlr_export.integrations.spark").score


@pytest.fixture(scope="module")
def classifier():
    return gx.GBDTLRClassifier(categorical=ID_COLUMNS, random_state=0).fit(*click_log(3000))


@pytest.fixture(scope="module")
def model(classifier):
    return gx.convert(classifier)


@pytest.fixture(scope="module")
def table():
    """Null numbers, strings and ids, non-ASCII strings, unseen ads, and ids above 2**53."""
    table = click_log(600, seed=1, day=2)[0]
    ids = pa.array(table["ad_id"].to_numpy(), mask=np.arange(600) % 9 == 0)
    return (
        table.drop_columns("ad_id").append_column("ad_id", ids).append_column("row", [range(600)])
    )


@pytest.fixture(scope="module")
def frame(spark, table):
    return spark.createDataFrame(table)


def collected(frame, column="prediction"):
    return frame.toArrow().sort_by("row")[column].to_pylist()


def test_scores_are_the_python_models_with_most_partitions_empty(
    score, model, classifier, table, frame
):
    uneven = frame.repartition(8, "device")
    assert uneven.selectExpr("spark_partition_id()").distinct().count() <= 4
    scored = score(uneven, model)
    assert scored.columns == [*table.column_names, "prediction"]
    result = scored.toArrow().sort_by("row")
    assert_exact(result["prediction"], classifier.predict_proba(table)[:, 1])
    assert result.drop_columns("prediction").to_pydict() == table.to_pydict()


def test_an_empty_frame(score, model, frame):
    scored = score(frame.where("row < 0"), model)
    assert scored.collect() == []
    assert scored.dtypes[-1] == ("prediction", "double")


def test_other_columns_are_kept_whatever_their_names_and_types(score, model, frame):
    wide = frame.limit(20).selectExpr(
        "*",
        "row as `a.b`",
        "site as `it``s 点击`",
        "1 as twice",
        "2 as twice",
        "map('k', array(bid, null)) as scores",
        "struct(hour, cast(bid as decimal(9, 2)) as price) as c0",
        "timestamp'2024-03-31 02:30:00.123456' as seen",
        "cast(site as binary) as raw",
        "double('nan') > 0 as flag",
    )
    wide = wide.withMetadata("row", {"comment": "kept"}).localCheckpoint()
    scored = score(wide, model)
    assert scored.schema.fields[:-1] == wide.schema.fields
    assert [row[:-1] for row in scored.collect()] == [row[:] for row in wide.collect()]


def test_the_types_that_warehouses_use(score, model, classifier, table, frame):
    types = {"hour": "tinyint", "age": "float", "bid": "decimal(9, 2)", "ad_id": "decimal(20, 0)"}
    cast = frame.withColumns({name: frame[name].cast(kind) for name, kind in types.items()})
    assert_exact(collected(score(cast, model)), classifier.predict_proba(table)[:, 1])


def test_an_optional_column_may_be_absent(score, model, classifier, table, frame):
    scored = score(frame.drop("age"), model, optional=["age"])
    without = table.drop_columns("age").append_column("age", pa.nulls(600, pa.float64()))
    assert_exact(collected(scored), classifier.predict_proba(without)[:, 1])


def test_two_models_in_one_query_one_of_them_multiclass(score, model, classifier, table, frame):
    numbers = table.select(["hour", "bid", "age"]).to_pandas()
    booster = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1)
    booster.fit(numbers, table["position"].to_numpy() % 3)
    scored = score(score(frame, model), gx.convert(booster), column="slot")
    assert scored.dtypes[-1] == ("slot", "array<double>")
    assert_exact(collected(scored, "slot"), booster.predict_proba(numbers))
    assert_exact(collected(scored), classifier.predict_proba(table)[:, 1])


def test_without_a_broadcast_as_on_spark_connect(
    score, model, classifier, table, frame, monkeypatch
):
    ship = import_module(score.__module__)._ship
    monkeypatch.setattr(f"{score.__module__}._ship", lambda value, _: ship(value, object()))
    assert_exact(collected(score(frame, model)), classifier.predict_proba(table)[:, 1])


TELLING = """
import os, random
import pyarrow as pa
from gbdtlr_export.integrations.spark import _BatchScorer

class Telling(_BatchScorer):
    def append_scores(self, batch):
        mark = vars(self.scorer).setdefault("mark", random.random())
        return batch.append_column("scores", pa.array([os.getpid() + mark] * len(batch)))
"""


def test_each_worker_builds_one_scorer(spark, score, model, frame, tmp_path, monkeypatch):
    # In place of scores, the workers give their process id plus a fraction that marks the scorer.
    (tmp_path / "telling.py").write_text(TELLING)
    spark.sparkContext.addPyFile(str(tmp_path / "telling.py"))
    monkeypatch.setattr(f"{score.__module__}._BatchScorer", import_module("telling").Telling)
    marks = set(collected(score(frame.repartition(12), model)))
    assert len(marks) == len(set(map(int, marks))) < 12


def test_faults_are_named_before_any_job_runs(score, model, classifier, frame):
    for bad, message in [
        (frame.drop("site"), "no column 'site'"),
        (frame.withColumn("site", frame.row), "'site' is of type bigint"),
        (frame.withColumn("bid", frame.site), "'bid' is of type string"),
        (frame.withColumn("Prediction", frame.bid), "already has a column"),
    ]:
        with pytest.raises(gx.GbdtlrError, match=message):
            score(bad, model)
    with pytest.raises(gx.GbdtlrError, match="convert"):
        score(frame, classifier)
