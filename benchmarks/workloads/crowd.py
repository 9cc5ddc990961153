"""Many producers and many consumer groups on one topic, all at once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from confluent_kafka import Consumer

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Stopwatch, Workload, with_processor
from benchmarks.reader import read, reader
from benchmarks.writer import PARTITIONS, VALUE, Writer

ROWS = with_processor(
    Row("crowd", "200 producers and 50 groups", "records/s", higher_is_better=True), "µs a record"
)

TURNS = 30


def run(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic, ExitStack() as held:
        writers = [
            held.enter_context(Writer(nodes, topic, {"linger.ms": 0})) for _ in range(scale.of(200))
        ]
        consumers = [
            held.enter_context(
                reader(nodes, {"group.id": f"{topic}-{number}", "auto.offset.reset": "earliest"})
            )
            for number in range(scale.of(50))
        ]
        for consumer in consumers:
            consumer.subscribe([topic])
        # Each may take a tenth of a second to leave its group.
        held.callback(_close_all, consumers)

        def take_turn(turn: int) -> None:
            for number, writer in enumerate(writers):
                writer.producer.produce(topic, VALUE, partition=(number + turn) % PARTITIONS)
            for writer in writers:
                writer.flush()
            for consumer in consumers:
                read(consumer, len(writers))
                consumer.commit(asynchronous=True)

        # Every producer meets every leader before the clock starts.
        for turn in range(PARTITIONS):
            take_turn(turn)
        stopwatch = Stopwatch(nodes)
        for turn in range(TURNS):
            take_turn(turn)
        yield from zip(ROWS, stopwatch.rates_of_records(TURNS * len(writers)), strict=True)


def _close_all(consumers: list[Consumer]) -> None:
    with ThreadPoolExecutor(len(consumers)) as threads:
        list(threads.map(Consumer.close, consumers))


WORKLOAD = Workload(run, ROWS, max_rounds=3)
