"""Clients that share no code with the usual ones, an old librdkafka, and Kafka Streams."""

import shutil
import subprocess

import pytest

from floodmark.protocol.batch import CODEC_MASK, split_batches
from tests.support import workers

pytestmark = pytest.mark.full

SETTINGS = workers.SETTINGS


def program(name):
    return shutil.which(name) or pytest.skip(f"this test needs {name}")


@pytest.fixture(scope="module", params=["franz", "sarama", "kafkajs"])
def worker(request, tmp_path_factory):
    folder = shutil.copytree(
        workers.SOURCES / request.param, tmp_path_factory.mktemp("worker") / "copy"
    )
    if request.param == "kafkajs":
        subprocess.run(
            [program("npm"), "install", "--silent", "--no-audit"], cwd=folder, check=True
        )
        return request.param, [program("node"), folder / "worker.js"]
    subprocess.run(
        [program("go"), "build", "-mod=mod", "-o", "worker", "."], cwd=folder, check=True
    )
    return request.param, [folder / "worker"]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("steps", workers.STORIES)
def test_a_client_of_another_lineage(rig, worker, steps):
    library, command = worker
    with workers.Story(rig, f"{library}-{steps.__name__}", command, "classic") as story:
        steps(story)


@pytest.mark.parametrize("worker", ["franz"], indirect=True)
def test_franz_go_finishes_a_queue(rig, worker):
    with workers.Story(rig, "franz-queue", worker[1], "share") as story:
        workers.a_queue_is_finished(story)


@pytest.mark.parametrize(
    ("number", "codec"), [*enumerate(["none", "gzip", "snappy", "lz4", "zstd"])]
)
def test_kcat_compresses_in_a_transaction_and_reads_in_a_group(rig, topic, number, codec):
    def kcat(*arguments, lines=""):
        command = [program("kcat"), "-q", "-b", rig.bootstrap_servers, *arguments]
        return subprocess.run(
            command, input=lines, stdout=subprocess.PIPE, text=True, check=True
        ).stdout

    lines = "".join(f"{each} {'flood' * 100}\n" for each in range(50))
    kcat("-P", "-t", topic, "-z", codec, "-X", f"transactional.id={topic}", lines=lines)
    assert kcat("-G", topic, "-X", "auto.offset.reset=earliest", "-c", "50", topic) == lines
    assert kcat("-G", topic, "-X", "auto.offset.reset=earliest", "-e", topic) == ""
    header, _ = next(split_batches(rig.stored(rig.leader(topic), topic)))
    assert header.attributes & CODEC_MASK == number


def test_kafka_streams_counts_exactly_once_while_brokers_and_the_job_are_killed(rig, tmp_path):
    command = workers.compile_java("Counts", "kafka-streams", tmp_path)
    with workers.Story(rig, "streams", command, str(tmp_path / "state")) as story:
        workers.disturb_a_transform(story)
        steps = range(1, len(story.written) // 10 + 1)
        expected = {f"{digit}:{count}": 1 for digit in range(10) for count in steps}
        story.until(lambda: story.output().keys() >= expected.keys(), "the final counts")
        assert story.output() == expected
    repartitioned = [each for each in rig.directory(1).iterdir() if "-repartition-" in each.name]
    assert any((each / "log-start.json").exists() for each in repartitioned), (
        "Streams purged nothing"
    )
