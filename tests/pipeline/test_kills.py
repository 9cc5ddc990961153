"""The flights arrive exactly once through ingest, sql and export, whatever is killed."""

import os

import pytest

from floodmark.admin.admin_client import Admin
from tests.support.commands import finish, started, wait_until
from tests.support.flights import FLIGHTS, Journey, killed_at, rows_written
from tools.rig import wait_for

pytestmark = [pytest.mark.full, pytest.mark.timeout(1500), pytest.mark.usefixtures("in_repository")]

SETTINGS = {
    "transaction.max.timeout.ms": 15_000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}
BEFORE_THE_COMMIT = ("take_over", "marker", "open", "sending", "sent", "mark")


@pytest.fixture(autouse=True)
def temporary_files(tmp_path, monkeypatch):
    """A killed driver leaves them."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_the_driver_is_killed_at_each_step(rig, flights, tmp_path):
    journey = Journey(rig.bootstrap_servers, flights, tmp_path, "steps")
    for command in (journey.ingest, journey.sql):
        for step in (*BEFORE_THE_COMMIT, "commit"):
            killed_at(step, command)
        assert rows_written(command) == 0
    for step in ("writing", "plan"):
        killed_at(step, journey.export)
        assert not journey.output.exists()
    for step in ("moving", "publish"):
        killed_at(step, journey.export)
    assert rows_written(journey.export) == FLIGHTS
    assert os.listdir(journey.output.parent) == ["out"]
    journey.check_output()


def test_the_restart_comes_after_the_transaction_timeout(rig, flights, tmp_path):
    journey = Journey(rig.bootstrap_servers, flights, tmp_path, "late")
    for command, topic in ((journey.ingest, journey.topic), (journey.sql, journey.copy)):
        killed_at("mark", command)

        def has_timed_out(topic=topic):
            return rig.admin.offsets(topic, committed=True) == rig.admin.offsets(topic)

        wait_for(has_timed_out, "the transaction to time out")
        killed_at("finish", command)
        assert rows_written(command) == 0
    assert rows_written(journey.export) == FLIGHTS
    journey.check_output()


def test_a_leader_dies_under_each_command(rig, flights, tmp_path):
    journey = Journey(rig.bootstrap_servers, flights, tmp_path, "leaders")
    for topic in (journey.topic, journey.copy):
        rig.create_topic(topic, 6)
    with Admin(rig.bootstrap_servers) as admin:
        for command, topic, has_begun in [
            (journey.ingest, journey.topic, lambda: any(admin.offsets(journey.topic))),
            (journey.sql, journey.copy, lambda: any(admin.offsets(journey.copy))),
            (journey.export, journey.copy, lambda: any(journey.output.parent.rglob("*.parquet"))),
        ]:
            leader = rig.leader(topic, 5)
            with started(*command) as process:
                wait_until(has_begun, process)
                rig.kill(leader)
                status, output, errors = finish(process)
            assert (status, errors) == (0, "")
            assert f'"rows_written": {FLIGHTS}' in output
            rig.start(leader)
            rig.wait_until_in_sync()
    journey.check_output()
