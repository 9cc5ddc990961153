"""Many producers and many consumer groups on one topic, all at once."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from time import perf_counter

from confluent_kafka import Consumer

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.reader import read, reader
from benchmarks.writer import PARTITIONS, VALUE, Writer

RATE = Row("crowd", "200 producers and 50 groups", "records/s", higher_is_better=True, goal=0.8)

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
        start = perf_counter()
        for turn in range(TURNS):
            take_turn(turn)
        yield RATE, TURNS * len(writers) / (perf_counter() - start)


def _close_all(consumers: list[Consumer]) -> None:
    with ThreadPoolExecutor(len(consumers)) as threads:
        list(threads.map(Consumer.close, consumers))


WORKLOAD = Workload(run, (RATE,), max_rounds=3)
