"""One Spark session and one cluster serve all the pipeline's tests."""

import itertools
import re
from collections.abc import Iterator
from contextlib import ExitStack

import pytest
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

from floodmark import Cluster
from floodmark.cluster.ports import reserve_ports
from floodmark.pipeline.sources.files.listing import list_files
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.records import read_records
from floodmark.pipeline.spark.launch import own_spark
from tests.support import s3
from tests.support.feeds import Feeds


@pytest.fixture(scope="package")
def spark(s3_port) -> Iterator[SparkSession]:
    """The JVM runs in a zone far from UTC, so that any dependence on the zone shows."""
    options = "-Duser.timezone=Asia/Kathmandu -XX:TieredStopAtLevel=1"
    settings = {"spark.driver.extraJavaOptions": options}
    with own_spark("local[2]", settings) as session:
        yield session


@pytest.fixture(scope="package", autouse=True)
def s3_port():
    """A JVM reads AWS's variables at its start, so they are set before any needs the server."""
    with ExitStack() as held, pytest.MonkeyPatch.context() as patch:
        [port] = reserve_ports(1, held)
        s3.point_at(patch, port)
        yield port


@pytest.fixture(scope="package")
def moto(s3_port):
    with s3.moto(s3_port):
        yield


@pytest.fixture
def bucket(moto):
    """The address of a new one."""
    return s3.new_bucket()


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


@pytest.fixture
def read(spark, tmp_path):
    """Save the files in a new folder, and read that."""
    folders = (tmp_path / f"in{number}" for number in itertools.count())

    def read(files, known=None, max_bytes=None, keep_going=False, key=None, after=None, **options):
        """`after` is what an earlier read gave."""
        folder = next(folders)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_records(
            spark,
            list_files(spark, [str(folder)]),
            FileOptions(**options),
            key=[key] if key else (),
            known=StructType.fromDDL(known) if known else after and after.schema,
            conventions=after and after.conventions,
            max_bytes=max_bytes,
            keep_going=keep_going,
        )

    return read


@pytest.fixture
def small_splits(spark, monkeypatch):
    """Have several tasks share a file of some ten thousand bytes."""
    monkeypatch.setattr("floodmark.pipeline.sources.files.tasks.MIN_BYTES_TO_SPLIT", 0)
    spark.conf.set("spark.sql.files.maxPartitionBytes", "20000")
    yield
    spark.conf.unset("spark.sql.files.maxPartitionBytes")
