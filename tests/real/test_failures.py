"""Processes die under load, and no acknowledged record is lost, doubled or moved."""

import resource

import pytest

from tools.rig import Rig, active_controller, wait_for
from tools.soak.clients import load
from tools.soak.history import History
from tools.soak.run import audit, wait_for_writes

TOPIC = "orders"
PARTITIONS = 3


@pytest.fixture
def rig():
    with Rig() as running:
        running.create_topic(TOPIC, PARTITIONS)
        yield running


@pytest.fixture
def history():
    return History()


def assert_every_write_was_kept(rig, history):
    assert history.failed == {}
    assert audit(rig, TOPIC, history) == []


@pytest.mark.parametrize("distance", range(3), ids=["controller", "second", "third"])
def test_writes_resume_after_any_one_node_is_killed(rig, history, distance):
    victim = (active_controller(rig.admin) + distance - 1) % 3 + 1
    with load(rig, TOPIC, history):
        wait_for_writes(history, PARTITIONS)
        assert victim in [each.leader for each in rig.admin.describe_topic(TOPIC)]
        rig.kill(victim)
        # Twice, since the first acknowledgements may have left before the kill.
        wait_for_writes(history, PARTITIONS)
        wait_for_writes(history, PARTITIONS)
        rig.start(victim)
    assert_every_write_was_kept(rig, history)


def test_every_acknowledged_record_survives_a_kill_of_all_nodes(rig, history):
    with load(rig, TOPIC, history):
        wait_for_writes(history, PARTITIONS)
        rig.nodes.kill_all()
        for node_id in rig.addresses:
            rig.start(node_id)
        wait_for_writes(history, PARTITIONS)
    assert_every_write_was_kept(rig, history)


def test_a_rolling_restart_under_load_fails_no_write(rig, history):
    with load(rig, TOPIC, history):
        for node_id in rig.addresses:
            wait_for_writes(history, PARTITIONS)
            rig.stop(node_id)
            wait_for_writes(history, PARTITIONS)
            rig.start(node_id)
            rig.wait_until_in_sync()
    assert_every_write_was_kept(rig, history)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")
def test_one_full_broker_gives_way_resumes_alone_and_loses_no_acknowledged_record(rig, history):
    victim = rig.leader(TOPIC)
    node = rig.nodes.processes[victim]
    with load(rig, TOPIC, history):
        wait_for_writes(history, PARTITIONS)
        # A limit on file size gives what a full disk gives: a short write, and then an error.
        limit = len(rig.stored(victim, TOPIC)) + 20_001
        unlimited = resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, (limit, unlimited[1]))
        wait_for(lambda: rig.leader(TOPIC) != victim, "another leader")
        wait_for_writes(history, PARTITIONS)
        resource.prlimit(node.process.pid, resource.RLIMIT_FSIZE, unlimited)
        wait_for_writes(history, PARTITIONS)
        assert node.running
    assert_every_write_was_kept(rig, history)
