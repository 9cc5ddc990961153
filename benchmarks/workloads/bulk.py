"""Writing as fast as the cluster takes it, and reading it back."""

from contextlib import closing
from time import perf_counter

from confluent_kafka import Consumer, TopicPartition

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.writer import PARTITIONS, RECORD_BYTES, VALUE, Writer, client_log
from floodmark.errors import FloodmarkError

THROUGHPUT = Row("bulk", "Write, 1 MB batches", "MB/s", higher_is_better=True)
PROCESSOR = Row("bulk-cpu", "Broker CPU, 1 MB batches", "s/GB")
SMALL_THROUGHPUT = Row("small", "Write, 16 KB batches", "MB/s", higher_is_better=True)
SMALL_PROCESSOR = Row("small-cpu", "Broker CPU, 16 KB batches", "s/GB")
PIPELINED = Row(
    "small-pipelined", "Write, 16 KB batches, not idempotent", "MB/s", higher_is_better=True
)
READING = Row("read", "Read back", "MB/s", higher_is_better=True)
MEMORY = Row("memory", "Resident memory of the largest node", "MB")

QUEUED_BATCHES = 64
READ_TIMEOUT = 60


def large_batches(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        rate, cost = _write(nodes, topic, scale.large_batch_records, 1_000_000)
        yield THROUGHPUT, rate
        yield PROCESSOR, cost
        yield MEMORY, nodes.largest_resident_bytes() / 1e6
        yield READING, _read(nodes, topic, scale.large_batch_records + PARTITIONS)


def small_batches(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        rate, cost = _write(nodes, topic, scale.small_batch_records, 16_384)
        yield SMALL_THROUGHPUT, rate
        yield SMALL_PROCESSOR, cost


def pipelined_batches(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        yield PIPELINED, _write(nodes, topic, scale.small_batch_records, 16_384, False)[0]


def _write(
    nodes: Deployment, topic: str, records: int, batch_bytes: int, idempotent: bool = True
) -> tuple[float, float]:
    """Return megabytes a second, and the brokers' processor seconds a gigabyte."""
    settings = {
        "batch.size": batch_bytes,
        # Long enough for batches to fill; the final flush does not wait for it.
        "linger.ms": 100,
        # With idempotence, the client's own work for each batch grows with its queue's length.
        "queue.buffering.max.kbytes": QUEUED_BATCHES * batch_bytes // 1024,
        "enable.idempotence": idempotent,
        "delivery.report.only.error": True,
    }
    with Writer(nodes, topic, settings) as writer:
        writer.write_one_to_each(PARTITIONS)
        produce, poll = writer.producer.produce, writer.producer.poll
        processor_before, start = nodes.processor_seconds(), perf_counter()
        for number in range(records):
            while True:
                try:
                    produce(topic, VALUE, partition=number % PARTITIONS)
                    break
                except BufferError:
                    poll(0.005)
        writer.flush()
        seconds, processor = perf_counter() - start, nodes.processor_seconds() - processor_before

    stored = sum(map(len, nodes.admin.offsets(topic))) - PARTITIONS
    if stored != records:
        raise FloodmarkError(f"{nodes.system.name} holds {stored} of {records} records")
    written = records * RECORD_BYTES
    return written / 1e6 / seconds, processor / (written / 1e9)


def _read(nodes: Deployment, topic: str, records: int) -> float:
    settings = {
        "bootstrap.servers": nodes.bootstrap_servers,
        "group.id": "unused",
        "enable.auto.commit": False,
        # By default a full queue stops the client's fetching for a whole second.
        "fetch.queue.backoff.ms": 1,
        "fetch.wait.max.ms": 10,
        "logger": client_log,
    }
    with closing(Consumer(settings)) as consumer:
        consumer.list_topics(topic, READ_TIMEOUT)
        start, remaining = perf_counter(), records
        consumer.assign([TopicPartition(topic, index, 0) for index in range(PARTITIONS)])
        while remaining:
            messages = consumer.consume(min(remaining, 1000), READ_TIMEOUT)
            if not messages or any(each.error() for each in messages):
                raise FloodmarkError(f"cannot read the last {remaining} of {records} records")
            remaining -= len(messages)
        return records * RECORD_BYTES / 1e6 / (perf_counter() - start)


LARGE_BATCHES = Workload(large_batches, (THROUGHPUT, PROCESSOR, READING, MEMORY))
SMALL_BATCHES = Workload(small_batches, (SMALL_THROUGHPUT, SMALL_PROCESSOR))
PIPELINED_BATCHES = Workload(pipelined_batches, (PIPELINED,))
