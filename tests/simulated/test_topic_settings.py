"""What each setting does to a running topic, set on the topic or for the whole cluster."""

from itertools import pairwise

import pytest

from floodmark.protocol import messages
from floodmark.protocol.batch import (
    CODEC_MASK,
    HEADER_BYTES,
    read_header,
    read_records,
    with_records,
)
from floodmark.protocol.compression import Codec
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.validation import CODECS
from tests.support.batches import altered, timed_batch
from tests.support.scenario import stored_batches
from tests.support.simulated_files import end_offset_on_disk
from tests.support.transactions import outcome
from tests.support.wire_requests import producing


def write_at(partition, *timestamps):
    return partition.write(batch=bytes(timed_batch(*timestamps))).error


def segment_starts(partition):
    partition.await_agreement()
    logs = [partition.replica(broker).log for broker in partition.state.replicas]
    [starts] = {tuple(each.base_offset for each in log.segments) for log in logs}
    return list(starts)


def ends_after_power_loss(partition):
    machines = [partition.sim.machines[broker] for broker in partition.state.replicas]
    for machine in machines:
        machine.kill()
        machine.drive.lose_power(torn=False)
    return [end_offset_on_disk(each.drive, partition.directory) for each in machines]


def test_segments_end_at_their_size_and_no_batch_may_be_larger(orders, change):
    for _ in range(3):
        orders.commit(bytes(400))
    change("segment.bytes", "log.segment.bytes", 1024)
    for _ in range(3):
        orders.commit(bytes(400))
    assert segment_starts(orders) == [0, 3, 5]
    assert orders.write(bytes(1024)).error == ErrorCode.RECORD_LIST_TOO_LARGE


def test_segments_end_at_their_age(sim, orders, change):
    change("segment.ms", "log.roll.ms", 5000)
    for _ in range(5):
        orders.commit(b"v")
        sim.run_for(3)
    assert segment_starts(orders) == [0, 2, 4]


def test_jitter_ends_segments_early_and_alike_on_every_replica(orders, change):
    change("segment.ms", "log.roll.ms", 1000)
    change("segment.jitter.ms", "log.roll.jitter.ms", 500)
    for time in range(0, 6000, 100):
        assert not write_at(orders, time)
    starts = segment_starts(orders)
    lengths = {end - start for start, end in pairwise(starts)}
    assert len(lengths) > 1 and lengths <= set(range(6, 12))


def test_segments_end_when_their_index_is_full(orders, change):
    change("index.interval.bytes", "log.index.interval.bytes", 0)
    change("segment.index.bytes", "log.index.size.max.bytes", 16)
    for _ in range(7):
        orders.commit(b"v")
    assert segment_starts(orders) == [0, 3, 6]


def test_batches_are_stored_in_the_codec_of_the_topic_or_else_of_the_producer(orders, change):
    expected, plain = [], timed_batch(1, 2, value=b"value")
    for name in (*CODECS, "producer"):
        change("compression.type", "compression.type", name)
        for sent in Codec:
            batch = with_records(read_header(plain), plain[HEADER_BYTES:], sent)
            assert not outcome(
                orders.ask(messages.PRODUCE, producing({orders: bytes(batch)}))
            ).error_code
            expected.append(CODECS.get(name, sent))
    assert orders.await_agreement() == [b"value"] * 2 * len(expected)
    assert [each.attributes & CODEC_MASK for each in orders.headers_on(2)] == expected


def test_the_size_limit_also_holds_for_a_batch_as_the_topic_stores_it(orders, change):
    plain = timed_batch(1, value=bytes(2000))
    small = bytes(with_records(read_header(plain), plain[HEADER_BYTES:], Codec.GZIP))
    change("max.message.bytes", "message.max.bytes", 1000)
    assert orders.write(batch=bytes(plain)).error == ErrorCode.MESSAGE_TOO_LARGE
    assert orders.write(batch=small).acknowledged
    change("compression.type", "compression.type", "uncompressed")
    assert orders.write(batch=small).error == ErrorCode.MESSAGE_TOO_LARGE


def test_append_time_replaces_the_producers_and_a_retry_is_told_the_original(sim, orders, change):
    assert not write_at(orders, 5)
    change("message.timestamp.type", "log.message.timestamp.type", "LogAppendTime")
    batch = altered(timed_batch(6, 2**62), producer_id=7, producer_epoch=0, base_sequence=0)
    request, before = producing({orders: bytes(batch)}), sim.wall_milliseconds()
    time = outcome(orders.ask(messages.PRODUCE, request)).log_append_time_ms
    assert before <= time <= sim.wall_milliseconds()
    sim.run_for(1)
    assert outcome(orders.ask(messages.PRODUCE, request)).log_append_time_ms == time
    batches = stored_batches(orders.replica(2).log)
    assert [record.timestamp for each in batches for record in read_records(*each)] == [
        5,
        time,
        time,
    ]
    assert orders.list_offset(7).offset == 1


@pytest.mark.parametrize(("side", "sign"), [("before", -1), ("after", 1)])
def test_a_batch_is_refused_for_one_timestamp_too_far_from_now(sim, orders, change, side, sign):
    name, now = f"message.timestamp.{side}.max.ms", sim.wall_milliseconds()
    assert not write_at(orders, now, now + sign * 70_000)
    change(name, f"log.{name}", 60_000)
    assert write_at(orders, now, now + sign * 70_000) == ErrorCode.INVALID_TIMESTAMP
    assert not write_at(orders, now, now + sign * 50_000)


def test_every_replica_syncs_after_as_many_records_as_the_setting_says(sim, orders, change):
    change("flush.messages", "log.flush.interval.messages", 3)
    for _ in range(5):
        orders.commit(b"v")
        sim.run_for(0.1)
    assert ends_after_power_loss(orders) == [3, 3, 3]


def test_every_replica_syncs_as_soon_after_a_write_as_the_setting_says(sim, orders, change):
    change("flush.ms", "log.flush.interval.ms", 2000)
    orders.commit(b"synced")
    sim.run_for(2.5)
    orders.commit(b"not yet")
    sim.run_for(1.5)
    assert ends_after_power_loss(orders) == [1, 1, 1]


def test_a_shorter_time_between_syncs_does_not_wait_for_the_longer_one(sim, orders, change):
    change("flush.ms", "log.flush.interval.ms", 3_600_000)
    orders.commit(b"first")
    change("flush.ms", "log.flush.interval.ms", 1000)
    orders.commit(b"second")
    sim.run_for(1.5)
    assert ends_after_power_loss(orders) == [2, 2, 2]


@pytest.mark.parametrize(("interval", "remembered"), [(1, False), (60, True)])
def test_a_producer_expires_at_a_check_and_by_the_brokers_clock(simulate, interval, remembered):
    sim = simulate(
        producer_id_expiration_ms=10_000, producer_id_expiration_check_interval_ms=interval * 1000
    )
    orders = sim.create_partition()
    backfill = bytes(altered(timed_batch(1), producer_id=7, producer_epoch=0, base_sequence=0))
    assert orders.write(batch=backfill).offset == 0
    sim.run_for(9)
    assert orders.write(batch=backfill).offset == 0
    sim.run_for(3)
    assert (orders.replica(1).log.producers.next_due(7) is not None) == remembered
    gap = orders.write(b"after a gap", producer=7, sequence=5)
    assert gap.error == (ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER if remembered else 0)
