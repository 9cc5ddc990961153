"""`floodmark audit`, on replicas whose files are changed behind their brokers' backs."""

import asyncio
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from floodmark.config.describe import ResourceType
from floodmark.errors import FloodmarkError
from floodmark.pipeline.jobs.audit import job
from floodmark.pipeline.jobs.audit.cursor import Cursor, Unreadable
from floodmark.pipeline.jobs.audit.job import AuditJob
from floodmark.protocol.batch import build_batch, seal, split_batches
from floodmark.protocol.messages import INCREMENTAL_ALTER_CONFIGS, fetch
from floodmark.sim.requests import setting_change
from tests.support.wire import batch, to_leader
from tools.rig import wait_for

SETTINGS = {"log.cleaner.backoff.ms": 100}


@pytest.fixture
def followers(rig, topic):
    """Offsets 0 to 8 in three batches, on all three replicas."""
    with to_leader(rig, topic) as leader:
        for first in (0, 3, 6):
            values = [b"value %d" % each for each in range(first, first + 3)]
            assert not leader.produce(topic, batch(*values)).error_code
    return sorted({1, 2, 3} - {rig.leader(topic)})


def change(rig, broker, topic, value, *, keep_crc_valid=True):
    [path] = [each for each in rig.segments(broker, topic) if value in each.read_bytes()]
    content = bytearray(path.read_bytes().replace(value, value.upper()[:1] + value[1:]))
    for header, each in split_batches(content) if keep_crc_valid else ():
        seal(header, each)
    with path.open("r+b") as file:
        file.write(content)


def findings(spark, rig, topic, timeout=10.0):
    found = AuditJob.plan(rig.bootstrap_servers, [topic], timeout).run(spark)
    return [(each.offset, set(each.brokers), each.problem) for each in found]


@pytest.mark.parametrize("span", [2, 1000])
def test_one_changed_byte_under_a_valid_crc_is_found(
    spark, rig, topic, followers, monkeypatch, span
):
    monkeypatch.setattr(job, "OFFSETS_PER_SPAN", span)
    assert findings(spark, rig, topic) == []
    for value in (b"value 4", b"value 7"):
        change(rig, followers[0], topic, value)
    others = sorted({1, 2, 3} - {followers[0]})
    assert findings(spark, rig, topic) == [(4, {followers[0], each}, "differ") for each in others]


def test_a_replica_that_cannot_be_read_is_never_counted_as_equal(spark, rig, topic, followers):
    rig.stop(followers[1])
    try:
        wait_for(lambda: len(rig.admin.describe_topic(topic)[0].isr) == 2, "the ISR to shrink")
        assert findings(spark, rig, topic) == [(0, {followers[1]}, "is not running")]
    finally:
        rig.start(followers[1])


def test_a_damaged_replica_is_counted_as_equal_only_once_it_is_mended(spark, rig, topic, followers):
    change(rig, followers[0], topic, b"value 4", keep_crc_valid=False)
    wait_for(lambda: not findings(spark, rig, topic), "the replicas to be equal")
    stored = b"".join(each.read_bytes() for each in rig.segments(followers[0], topic))
    assert b"value 4" in stored
    assert b"Value 4" not in stored


def test_a_batch_that_arrives_with_a_wrong_crc_is_a_finding():
    """A broker sends such a batch only for a second after the write, so a mock answers here."""

    class Broker:
        async def request_at(self, *_):
            damaged = fetch.PartitionData(records=bytes(batch(b"value")).replace(b"val", b"Val"))
            return SimpleNamespace(error_code=0, responses=[SimpleNamespace(partitions=[damaged])])

    cursor = Cursor(Broker(), None, fetch.FetchTopic(partitions=[fetch.FetchPartition()]), 10.0)
    with pytest.raises(Unreadable, match="has a batch that fails its CRC"):
        asyncio.run(cursor.batch_at(0))


def test_a_replica_that_stops_short_is_reported(spark, rig, topic, followers):
    [span] = AuditJob.plan(rig.bootstrap_servers, [topic], 0.5).spans
    beyond = AuditJob(1, [replace(span, offsets=range(9, 10))], [])
    assert [(each.offset, each.problem) for each in beyond.run(spark)] == [(9, "stops short")] * 3


def test_compacted_replicas_are_compared_where_both_hold_a_record(spark, rig):
    rig.admin.create_topic("table", settings={"cleanup.policy": "compact", "segment.bytes": "1024"})
    leading = rig.leader("table")
    slow = min({1, 2, 3} - {leading})
    lag = {"log.cleaner.min.compaction.lag.ms": 10**15}
    rig.admin.request(
        INCREMENTAL_ALTER_CONFIGS, setting_change(ResourceType.BROKER, str(slow), lag)
    )
    with to_leader(rig, "table") as leader:
        for number in range(20):
            values = [bytes(200), b"value %02d" % number]
            records = build_batch(values, 10**12, keys=[b"same", b"%d" % number])
            assert not leader.produce("table", bytes(records)).error_code
    wait_for(
        lambda: (rig.directory(leading) / "table-0" / "compaction.json").exists(), "a compaction"
    )
    assert len(rig.stored(slow, "table")) > 20 * 200
    assert findings(spark, rig, "table") == []
    change(rig, slow, "table", b"value 01")
    assert [offset for offset, _, _ in findings(spark, rig, "table")] == [3, 3]


def test_an_unknown_topic_is_named_and_not_created(rig):
    with pytest.raises(FloodmarkError, match="topic missing: it does not exist"):
        AuditJob.plan(rig.bootstrap_servers, ["missing"])
    assert rig.admin.describe_topic("missing") is None


@pytest.mark.full
def test_the_command_names_partition_brokers_and_offset(rig, topic, followers):
    change(rig, 3, topic, b"value 8")
    command = [sys.executable, "-m", "floodmark", "audit", topic, "-b", rig.bootstrap_servers]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines() == [
        f"{topic}-0, offset 8: brokers {each} and 3 differ" for each in (1, 2)
    ]
    assert (done.returncode, done.stderr) == (1, "floodmark: 1 of 1 partitions failed the audit\n")
