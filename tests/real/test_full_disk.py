"""Three nodes share a small file system, and fill it."""

import shutil
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer

from tests.support.operator import Operator, consecutive_ports, total
from tests.support.pipeline import messages
from tools.rig import Rig, wait_for

MOUNT = 'mount -t tmpfs -o size=48m none "$0" && echo mounted && exec cat'


@pytest.fixture
def small_disk(tmp_path):
    """Mounted in a namespace of its own, which other processes reach through /proc."""
    if not shutil.which("unshare"):
        pytest.skip("only Linux has unshare")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", MOUNT, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not mount a file system")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def send(producer, topic, value):
    outcomes = []
    producer.produce(topic, value, on_delivery=lambda error, _: outcomes.append(error))
    producer.flush()
    return outcomes[0]


def test_d5_a_full_disk_refuses_writes_survives_a_restart_and_resumes(small_disk, held):
    ports = consecutive_ports(3, held)
    settings = {"metrics.listener": f"127.0.0.1:{ports[0]}"}
    once = {"retries": 0, "enable.idempotence": False, "linger.ms": 0}
    acknowledged = []
    with Rig(data_dir=small_disk, settings=settings) as rig:
        operator, producer = Operator(rig.bootstrap_servers), Producer(rig.producer_settings | once)
        rig.create_topic("bulky"), rig.create_topic("small")
        while not (error := send(producer, "bulky", value := b"%100000d" % len(acknowledged))):
            acknowledged.append(value)
        assert len(acknowledged) > 100
        assert error.code() in (KafkaError.KAFKA_STORAGE_ERROR, KafkaError.NOT_LEADER_FOR_PARTITION)
        wait_for(
            lambda: (send(producer, "bulky", b"x" * 100_000) or KafkaError(0)).code() == 56,
            "a refusal",
        )
        assert "is full: it refuses writes" in operator("status", status=1)
        assert total(ports, "floodmark_disk_full") >= 1
        assert total(ports, "floodmark_disk_free_bytes") < 3 * 10**6
        assert len(rig.nodes.running()) == 3

    with Rig(data_dir=small_disk, settings=settings) as rig:
        operator, producer = Operator(rig.bootstrap_servers), Producer(rig.producer_settings | once)
        read = [each.value() for each in messages(rig.bootstrap_servers, "bulky")]
        assert read[: len(acknowledged)] == acknowledged
        assert send(producer, "small", "refused").code() == KafkaError.KAFKA_STORAGE_ERROR
        operator("topics", "delete", "bulky", "--yes")
        wait_for(lambda: operator.json("status")["healthy"], "room")
        assert send(producer, "small", "taken") is None
