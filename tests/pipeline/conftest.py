"""One Spark session and one cluster serve all the pipeline's tests."""

from collections.abc import Iterator

import pytest
from pyspark.sql import SparkSession

from floodmark import Cluster
from floodmark.pipeline.launch import running_spark


@pytest.fixture(scope="package")
def spark() -> Iterator[SparkSession]:
    """The JVM runs in a zone far from UTC, so that any dependence on the zone shows."""
    settings = {"spark.driver.extraJavaOptions": "-Duser.timezone=Asia/Kathmandu"}
    with running_spark("local[2]", settings) as session:
        yield session


@pytest.fixture(scope="package")
def cluster() -> Iterator[Cluster]:
    with Cluster() as running:
        yield running
