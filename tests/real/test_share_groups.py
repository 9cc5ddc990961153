"""Real share consumers finish a queue while workers and brokers are killed."""

import sys

import pytest

from floodmark.admin.groups import all_groups
from floodmark.admin.settings import alter_group
from floodmark.client.retries import with_retries
from floodmark.client.share_consumer import ShareConsumer
from tests.support import workers
from tests.support.commands import started, wait_until
from tests.support.operator import Operator

SETTINGS = workers.SETTINGS


@pytest.mark.parametrize(
    "library", ["confluent_kafka", pytest.param("java", marks=pytest.mark.full)]
)
def test_a_queue_is_finished(rig, library, tmp_path):
    command = [sys.executable, workers.SOURCES / "with_confluent_kafka.py"]
    if library == "java":
        command = workers.compile_java("Worker", "kafka-clients", tmp_path)
    with workers.Story(rig, f"queue-{library}", command, "share") as story:
        workers.a_queue_is_finished(story)


def test_the_commands_work_a_queue_and_show_and_move_its_offsets(rig, topic):
    operator, group = Operator(rig.bootstrap_servers), ("--share-group", "commands")
    operator("groups", "alter", "commands", "--set", "share.auto.offset.reset=earliest")
    operator("produce", topic, given="a\nb\nc\nd\ne\n")
    assert operator("consume", topic, *group, "--max-records", 2) == "a\nb\n"
    described = operator.json("groups", "describe", "commands")
    assert (described["type"], described["state"], described["lag"]) == ("share", "Empty", 3)
    assert operator("consume", topic, *group) == "c\nd\ne\n"
    operator("groups", "reset", "commands", "--to", "-1")
    assert operator("consume", topic, *group, "--max-records", 1) == "e\n"


@pytest.mark.parametrize(("reset", "lag"), [("earliest", 9), ("latest", 0)])
def test_the_lag_counts_partitions_that_no_worker_has_fetched(rig, reset, lag):
    operator, name = Operator(rig.bootstrap_servers), f"unfetched-{reset}"
    rig.create_topic(name, 3)
    rig.admin.run(alter_group(rig.admin.connections, name, {"share.auto.offset.reset": reset}))
    for index in range(3):
        rig.produce(name, ["a", "b", "c"], partition=index)
    member = ShareConsumer(rig.admin.connections, name, name)
    rig.admin.run(with_retries(member._heartbeat, 60))
    assert operator.json("groups", "describe", name)["lag"] == lag


def test_a_worker_that_is_terminated_leaves_its_group(rig, topic):
    def state():
        found = rig.admin.run(all_groups(rig.admin.connections))
        return [each.state for each in found if each.group == topic]

    arguments = ("--share-group", topic, "--follow", "-b", rig.bootstrap_servers)
    with started("consume", topic, *arguments) as process:
        wait_until(lambda: state() == ["Stable"], process)
        process.terminate()
        process.wait()
    assert state() == ["Empty"]
