"""The same commands on a Spark cluster whose executors lack Floodmark, and get killed."""

import os
import signal

import pytest

from tests.support.commands import finish, run, started, wait_until
from tests.support.flights import FLIGHTS, Journey, killed_at
from tests.support.pipeline import produce
from tests.support.spark_cluster import python_without_floodmark, spark_cluster

pytestmark = [pytest.mark.full, pytest.mark.timeout(1500), pytest.mark.usefixtures("in_repository")]


@pytest.fixture
def spark(tmp_path, held, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", str(python_without_floodmark(tmp_path / "python")))
    return held.enter_context(spark_cluster(tmp_path))


@pytest.fixture
def options(spark):
    return [
        *("--master", spark.master, "--conf", "spark.ui.enabled=false"),
        *("--conf", "spark.executor.extraJavaOptions=-XX:TieredStopAtLevel=1"),
    ]


def test_the_flights_arrive_once_when_executors_die(rig, flights, tmp_path, spark, options):
    journey = Journey(rig.bootstrap_servers, flights, tmp_path, "spread", *options)
    for topic in (journey.topic, journey.copy):
        rig.create_topic(topic, 6)

    killed_at("sending", journey.ingest)
    for command, topic in [
        (journey.ingest, journey.topic),
        (journey.sql, journey.copy),
        (journey.export, None),
    ]:

        def progress(topic=topic):
            if topic is None:
                return any(journey.output.parent.rglob("*.parquet"))
            # A few offsets are only the markers of a transaction that is aborted at the start.
            return sum(map(len, rig.admin.offsets(topic))) // 1000

        before = progress()
        with started(*command) as process:
            wait_until(
                lambda progress=progress, before=before: progress() > before + bool(before), process
            )
            os.kill(max(spark.executors()), signal.SIGKILL)
            status, output, errors = finish(process)
        assert (status, errors) == (0, "")
        assert f'"rows_read": {FLIGHTS}, "rows_written": {FLIGHTS}' in output
    journey.check_output()


def test_an_audit_runs_on_the_executors(rig, options):
    rig.create_topic("audited", 1)
    produce(rig.bootstrap_servers, "audited", [{"n": 1}])
    status, output, errors = run("audit", "audited", "-b", rig.bootstrap_servers, *options)
    assert (status, errors) == (0, "")
    assert output.startswith("All replicas are equal")
