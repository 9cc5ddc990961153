"""Apache Kafka reads the files that we write."""

import re

import pytest
from confluent_kafka import Producer

from benchmarks.apache_kafka import run_tool
from tests.support.java import jdk
from tools.rig import Rig

pytestmark = pytest.mark.full

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
VALUES = [f"{codec}-{number}-{'flood' * 40}" for codec in CODECS for number in range(200)]


@pytest.fixture(scope="module")
def partition(tmp_path_factory):
    """One replica's folder, of several segments, after a clean stop."""
    jdk()
    settings = {"log.segment.bytes": 16_384, "log.index.interval.bytes": 512}
    with Rig(data_dir=tmp_path_factory.mktemp("data"), settings=settings) as rig:
        rig.create_topic("orders")
        for codec in CODECS:
            client = {"enable.idempotence": True, "batch.num.messages": 10}
            client |= {"bootstrap.servers": rig.bootstrap_servers, "compression.type": codec}
            producer = Producer(client)
            for value in VALUES:
                if value.startswith(codec):
                    producer.produce("orders", value)
            producer.flush()
            producer.close()
        return rig.segments(1, "orders")[0].parent


def dump(files, *options, expected_complaints=()):
    assert len(files) > 1
    names = ",".join(map(str, sorted(files)))
    done = run_tool("org.apache.kafka.tools.DumpLogSegments", "--files", names, *options)
    # The tool reports a mismatch on stderr, and still exits with 0.
    complaints = [line for line in done.stderr.splitlines() if not line.startswith("SLF4J")]
    assert (done.returncode, sorted(complaints)) == (0, sorted(expected_complaints))
    return done.stdout


def test_it_finds_every_record_in_valid_batches(partition):
    files = sorted(partition.glob("*.log"))
    # Kafka 4.4's tool counts from -1 in each file, so it says this of any segment but the first.
    expected = [f"Non-consecutive offsets in {each}" for each in files[1:]]
    expected += [f"  -1 is followed by {int(each.stem)}" for each in files[1:]]
    printed = dump(files, "--print-data-log", expected_complaints=expected)
    records = re.findall(r"^\| offset: (\d+) .* payload: (.*)$", printed, re.MULTILINE)
    assert records == [(str(offset), value) for offset, value in enumerate(VALUES)]
    assert set(re.findall(r"isvalid: (\w+)", printed)) == {"true"}
    assert set(re.findall(r"compresscodec: (\w+)", printed)) == set(CODECS)


@pytest.mark.parametrize(
    ("suffix", "entry"), [("index", r"offset: \d+ position"), ("timeindex", r"timestamp: \d+ ")]
)
def test_it_finds_the_indexes_true_to_the_log(partition, suffix, entry):
    files = list(partition.glob(f"*.{suffix}"))
    assert re.search(entry, dump(files))
    assert dump(files, "--index-sanity-check").count("passed sanity check") == len(files)
