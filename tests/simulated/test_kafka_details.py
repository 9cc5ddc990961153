"""Small things that Kafka's clients and tools rely on."""

import pytest

from floodmark.protocol import messages
from floodmark.protocol.batch import CODEC_MASK, read_records, split_batches
from floodmark.protocol.errors import ErrorCode
from floodmark.sim import requests
from tests.support.operating import configure, delete_records, move


def test_delete_records_without_a_timeout_succeeds_on_one_replica(sim):
    orders = sim.create_partition(replicas=(1,), min_isr=1)
    orders.commit(b"a", b"b")
    request = requests.record_deletion("orders", 0, 1)
    request.timeout_ms = 0
    [result] = orders.ask(messages.DELETE_RECORDS, request).topics[0].partitions
    assert (result.error_code, result.low_watermark) == (0, 1)


def test_r5_a_cancel_restores_the_order_of_preference(simulate):
    sim = simulate(brokers=(1, 2, 3, 4))
    orders = sim.create_partition(replicas=(3, 1, 2))
    sim.crash(4)
    assert [move(orders, each) for each in ([2, 4, 1], [4, 1], None)] == [0, 0, 0]
    assert orders.state.replicas == (3, 1, 2)


def test_a_fetch_passes_over_the_empty_batches_of_a_live_producer(simulate):
    sim = simulate(log_cleaner_backoff_ms=100)
    orders = sim.create_partition(
        cleanup_policy="compact", segment_bytes=1024, min_cleanable_dirty_ratio=0
    )
    for sequence in range(4):
        batch = orders.keyed(
            b"key", bytes([sequence]) * 700, producer_id=7, producer_epoch=0, base_sequence=sequence
        )
        assert orders.write(batch=batch).acknowledged
    sim.run_until(lambda: not orders.headers_on(1)[1].count)
    [first] = split_batches(orders.read(0, max_bytes=100).records)
    assert [each.offset for each in read_records(*first)] == [2]


@pytest.mark.parametrize("room", [None, 500_000])
def test_deleted_segments_wait_out_their_delay_unless_the_disk_is_short_of_room(sim, room):
    orders = sim.create_partition(segment_bytes=1024, file_delete_delay_ms=20_000)
    orders.commit(bytes(700)), orders.commit(bytes(700))
    sim.machines[1].drive.bytes_left = room
    assert delete_records(orders, 1) == (0, 1)

    def waiting_after(seconds):
        sim.run_for(seconds)
        return sum(name.endswith(".deleted") for name in sim.files(1, orders.directory))

    assert (waiting_after(15), waiting_after(10)) == (0 if room else 1, 0)


@pytest.mark.parametrize(
    ("codec", "low", "high"), [("gzip", 1, 9), ("lz4", 1, 17), ("zstd", -5, 19)]
)
def test_a_higher_compression_level_stores_less(sim, codec, low, high):
    orders = sim.create_partition(compression_type=codec)
    for level in (low, high):
        assert not configure(sim, "orders", **{f"compression_{codec}_level": level})
        sim.await_metadata()
        # The simulator expects the very bytes of an acks=all write in the log.
        text = b" ".join(b"%d" % (each * each % 977) for each in range(9000))
        assert orders.write(text, acks=1).acknowledged
    first, second = orders.headers_on(1)
    assert first.attributes & CODEC_MASK and second.size < first.size


def test_settings_of_tiered_storage_are_taken_only_at_their_defaults(sim, orders):
    errors = [configure(sim, "orders", remote_storage_enable=each) for each in ("false", "true")]
    assert errors == [0, ErrorCode.INVALID_CONFIG]
