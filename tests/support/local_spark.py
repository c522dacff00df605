"""A Spark session that stays on this machine."""

import os
import sys
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from unittest import mock


@contextmanager
def local_spark(cores=2):
    from pyspark.sql import SparkSession

    environment = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    with mock.patch.dict(os.environ, environment), TemporaryDirectory() as folder:
        settings = {
            "spark.master": f"local[{cores}]",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.warehouse.dir": folder,
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield session
