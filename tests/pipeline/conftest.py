"""One Spark session and one cluster serve all the pipeline's tests."""

import re
from collections.abc import Iterator

import pytest
from pyspark.sql import SparkSession

from floodmark import Cluster
from floodmark.pipeline.spark.launch import own_spark
from tests.support.feeds import Feeds


@pytest.fixture(scope="package")
def spark() -> Iterator[SparkSession]:
    """The JVM runs in a zone far from UTC, so that any dependence on the zone shows."""
    options = "-Duser.timezone=Asia/Kathmandu -XX:TieredStopAtLevel=1"
    settings = {"spark.driver.extraJavaOptions": options}
    with own_spark("local[2]", settings) as session:
        yield session


@pytest.fixture(scope="package", autouse=True)
def far_from_utc():
    """The same holds for the commands, and for the Spark that they share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Asia/Kathmandu")
        yield


@pytest.fixture(scope="package")
def cluster() -> Iterator[Cluster]:
    with Cluster(settings={"log.cleaner.backoff.ms": 200}) as running:
        yield running


@pytest.fixture
def servers(cluster, monkeypatch):
    monkeypatch.setenv("FLOODMARK_BOOTSTRAP_SERVERS", cluster.bootstrap_servers)
    return cluster.bootstrap_servers


@pytest.fixture
def name(request):
    """A topic name that no other test has."""
    return re.sub(r"\W+", "_", request.node.name.removeprefix("test_"))[-120:]


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("floodmark.pipeline.sources.topic.offsets.SETTLING_SECONDS", 1.0)


@pytest.fixture
def feeds(spark, servers, name, tmp_path):
    return Feeds(spark, servers, name, tmp_path)
