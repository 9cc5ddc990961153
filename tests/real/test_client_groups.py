"""Four client libraries in groups and transactions, while members and brokers are killed."""

import sys

import pytest

from tests.support import workers

SETTINGS = workers.SETTINGS
CLIENTS = [
    ("confluent_kafka", "range"),
    ("confluent_kafka", "cooperative-sticky"),
    ("confluent_kafka", "consumer"),
    ("kafka_python", "classic"),
    ("aiokafka", "classic"),
    ("java", "classic"),
    ("java", "consumer"),
]
MAY_HANG = ("confluent_kafka", "kafka_python", "aiokafka")
"""Their transactional producers can wait for ever once a coordinator is down, and are restarted."""


@pytest.fixture(scope="module")
def java_worker(tmp_path_factory):
    return workers.compile_java("Worker", "kafka-clients", tmp_path_factory.mktemp("java"))


def cases():
    """A transform takes ten seconds or more, so the quick run has one for each protocol."""
    quick = {("confluent_kafka", "range"), ("java", "consumer")}
    for steps in workers.STORIES:
        for client in CLIENTS:
            is_slow = steps is workers.a_transform_is_exact and client not in quick
            yield pytest.param(steps, *client, marks=[pytest.mark.full] if is_slow else [])


@pytest.mark.parametrize(("steps", "library", "variant"), list(cases()))
def test_a_client_library(rig, request, library, variant, steps):
    command = [sys.executable, workers.SOURCES / f"with_{library}.py"]
    if library == "java":
        command = request.getfixturevalue("java_worker")
    name = f"{library}-{variant}-{steps.__name__}"
    with workers.Story(rig, name, command, variant, may_hang=library in MAY_HANG) as story:
        steps(story)
