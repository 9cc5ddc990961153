"""Real share consumers finish a queue while workers and brokers are killed."""

import sys

import pytest

from tests.support import workers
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
