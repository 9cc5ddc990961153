"""Writing as fast as the cluster takes it, and reading it back."""

from collections.abc import Sequence
from itertools import cycle, islice
from random import Random

from confluent_kafka import TopicPartition

from benchmarks.deployment import Deployment, touch_memory
from benchmarks.measures import Row, Samples, Scale, Stopwatch, Workload, with_processor
from benchmarks.reader import READ_TIMEOUT, read, reader
from benchmarks.writer import PARTITIONS, RECORD_BYTES, VALUE, Writer
from floodmark.errors import FloodmarkError

LARGE = with_processor(Row("bulk", "Write, 1 MB batches", "MB/s", higher_is_better=True))
READING = with_processor(Row("read", "Read back", "MB/s", higher_is_better=True))
MEMORY = Row("memory", "Resident memory of the largest node", "MB")
SMALL = with_processor(Row("small", "Write, 16 KB batches", "MB/s", higher_is_better=True))
TINY = {
    codec: with_processor(
        Row(f"tiny-{codec}", f"Write, 100-byte records{how}", "MB/s", higher_is_better=True)
    )
    for codec, how in (("none", ""), ("lz4", " with lz4"), ("zstd", " with zstd"))
}

LARGE_BATCH, SMALL_BATCH = 1_000_000, 16_384
QUEUED_BATCHES = 64


def large_batches(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        records = scale.of(300_000)
        yield from zip(LARGE, write(nodes, topic, records, LARGE_BATCH), strict=True)
        yield MEMORY, nodes.largest_resident_bytes() / 1e6
        yield from zip(READING, _read_back(nodes, topic, records + PARTITIONS), strict=True)


def small_batches(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        yield from zip(SMALL, write(nodes, topic, scale.of(40_000), SMALL_BATCH), strict=True)


def tiny_records(nodes: Deployment, scale: Scale) -> Samples:
    random = Random(0)
    pattern = b'{"user":"%016x","page":"/products/%06d","status":200,"milliseconds":%d}'
    values = [
        (pattern % (random.getrandbits(64), random.randrange(999), random.randrange(99))).ljust(100)
        for _ in range(100_003)
    ]
    for codec, rows in TINY.items():
        with nodes.topic(PARTITIONS) as topic:
            rates = write(nodes, topic, scale.of(500_000), LARGE_BATCH, values, codec)
            yield from zip(rows, rates, strict=True)


def write(
    nodes: Deployment,
    topic: str,
    records: int,
    batch_bytes: int,
    values: Sequence[bytes] = (VALUE,),
    codec: str = "none",
    *,
    timed: bool = True,
) -> tuple[float, float]:
    """Return megabytes a second, and the brokers' processor seconds a gigabyte."""
    settings = {
        "batch.size": batch_bytes,
        # Long enough for batches to fill; the final flush does not wait for it.
        "linger.ms": 100,
        # With idempotence, the client's own work for each batch grows with its queue's length.
        "queue.buffering.max.kbytes": QUEUED_BATCHES * batch_bytes // 1024,
        "compression.type": codec,
        "delivery.report.only.error": True,
    }
    with Writer(nodes, topic, settings) as writer:
        writer.write_one_to_each(PARTITIONS)
        produce, poll = writer.producer.produce, writer.producer.poll
        size = records * len(values[0])
        if timed:
            touch_memory(size)
        stopwatch = Stopwatch(nodes)
        for value, partition in islice(zip(cycle(values), cycle(range(PARTITIONS))), records):
            while True:
                try:
                    produce(topic, value, partition=partition)
                    break
                except BufferError:
                    poll(0.005)
        writer.flush()
        rates = stopwatch.rates(size)

    check_stored(nodes, topic, records + PARTITIONS)
    return rates


def check_stored(nodes: Deployment, topic: str, records: int) -> None:
    if (stored := sum(map(len, nodes.admin.offsets(topic)))) != records:
        raise FloodmarkError(f"{nodes.system.name} holds {stored} of {records} records")


def _read_back(nodes: Deployment, topic: str, records: int) -> tuple[float, float]:
    with reader(nodes, {"fetch.wait.max.ms": 10}) as consumer:
        consumer.list_topics(topic, READ_TIMEOUT)
        stopwatch = Stopwatch(nodes)
        consumer.assign([TopicPartition(topic, index, 0) for index in range(PARTITIONS)])
        read(consumer, records)
        return stopwatch.rates(records * RECORD_BYTES)


LARGE_BATCHES = Workload(large_batches, (*LARGE, *READING, MEMORY))
SMALL_BATCHES = Workload(small_batches, SMALL)
TINY_RECORDS = Workload(tiny_records, tuple(row for rows in TINY.values() for row in rows))
