"""The manual's job gives the same result however its session came about."""

import os
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from floodmark import Cluster
from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.pipeline.spark.jars import SPARK_HOME, connector_jars
from floodmark.pipeline.spark.java import find_java
from tests.support.commands import run, started, wait_until
from tests.support.manual import blocks
from tests.support.pipeline import column, lag
from tests.support.spark_cluster import python_without_floodmark, spark_cluster

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

QUICK = ("--driver-java-options", "-XX:TieredStopAtLevel=1", "--conf", "spark.ui.enabled=false")
OWN = "from pyspark.sql import SparkSession; spark = SparkSession.builder.{}.getOrCreate()"


@pytest.fixture
def check(tmp_path, monkeypatch):
    """The job runs twice: the second time, the stream goes on from its checkpoint."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("SPARK_LOCAL_IP", LOOPBACK)
    monkeypatch.setenv("JAVA_HOME", str(find_java().parent.parent))
    monkeypatch.delenv("PYSPARK_PYTHON", raising=False)

    def check(program=(sys.executable,), session="spark = pipeline.session()"):
        job = blocks("docs/pipeline.md", "python")[0]
        Path("job.py").write_text(job.replace("spark = pipeline.session()", session))
        for runs in (1, 2):
            status, output, errors = run("job.py", program=program)
            assert status == 0, errors[-3000:]
            assert output.count("|995|   2|") == runs
            assert column(servers, "large", "id") == sorted([*range(990, 1000)] * runs)
            assert lag(servers, "floodmark-large", "orders") == 0

    with Cluster() as cluster:
        monkeypatch.setenv("FLOODMARK_BOOTSTRAP_SERVERS", servers := cluster.bootstrap_servers)
        yield check


@contextmanager
def connect_server(folder, *options):
    """It has another working folder and time zone than the program, and lacks Floodmark."""
    python, log = python_without_floodmark(folder / "python", connect=True), folder / "server.log"
    launcher = ("sh", "-c", 'cd "${0%/*}/python" && exec "$@" > "$0" 2>&1', log, "env", "TZ=EST5")
    with ExitStack() as held:
        [port] = reserve_ports(1, held)
        server = held.enter_context(
            started(
                *("-u", "PYTHONPATH", f"PYSPARK_PYTHON={python}", f"SPARK_HOME={SPARK_HOME}"),
                *(SPARK_HOME / "bin/spark-submit", *QUICK, *options),
                *("--conf", f"spark.connect.grpc.binding.address={LOOPBACK}"),
                *("--conf", f"spark.connect.grpc.binding.port={port}"),
                *("--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "-"),
                program=(*map(os.fspath, launcher), "env"),
            )
        )
        wait_until(lambda: log.exists() and "server started at" in log.read_text(), server)
        yield f"sc://{LOOPBACK}:{port}"


def test_under_python(check):
    check()


def test_a_program_ends_quietly_while_its_java_objects_are_freed():
    program = (
        "from floodmark import pipeline; numbers = pipeline.session()._jvm.java.util.ArrayList(); "
        "[numbers.iterator() for _ in range(20_000)]"
    )
    assert run("-c", program, program=(sys.executable,)) == (0, "", "")


def test_under_spark_submit_with_no_jars_cached(check, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    check(("spark-submit", *QUICK))


def test_in_a_session_of_the_users_own(check):
    check(session=OWN.format('master("local[1]").config("spark.ui.enabled", "false")'))


def test_under_spark_connect(check, tmp_path):
    with connect_server(tmp_path, "--jars", ",".join(map(str, connector_jars()))) as address:
        check(session=OWN.format(f"remote({address!r})"))


def test_a_connect_server_without_the_connector_is_told_how_to_get_it(check, tmp_path, monkeypatch):
    with connect_server(tmp_path) as address:
        monkeypatch.setenv("SPARK_REMOTE", address)
        with pytest.raises(AssertionError, match="lacks Spark's Kafka connector: start it with"):
            check()


def test_on_a_spark_cluster(check, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", str(python_without_floodmark(tmp_path / "python")))
    with spark_cluster(tmp_path) as spark:
        settings = {"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"}
        check(session=f"spark = pipeline.session({spark.master!r}, {settings})")
