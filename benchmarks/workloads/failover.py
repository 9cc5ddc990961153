"""How long a write waits when a node gets kill -9, with both systems' default timeouts."""

from functools import partial
from time import perf_counter, sleep

from confluent_kafka import KafkaError, Message

from benchmarks.deployment import NODES, Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.writer import PARTITIONS, VALUE, Writer
from tools.rig import active_controller

BROKER = Row("failover-broker", "Longest wait after kill -9 of a broker", "s")
CONTROLLER = Row("failover-controller", "The same for the active controller", "s")

WRITE_INTERVAL = 0.01
# With the defaults, the client's back-off grows to seconds and hides when the cluster was ready.
EAGER_CLIENT = {
    "linger.ms": 0,
    "retry.backoff.ms": 10,
    "retry.backoff.max.ms": 50,
    "reconnect.backoff.ms": 10,
    "reconnect.backoff.max.ms": 50,
    "topic.metadata.refresh.interval.ms": 50,
}


def run(nodes: Deployment, _: Scale) -> Samples:
    # The controller goes last, or its successor would be killed as a controller too.
    first_controller = active_controller(nodes.admin)
    for victim in sorted(NODES, key=lambda node_id: node_id == first_controller):
        # A new topic has leaders on every node, whatever earlier kills have moved.
        with nodes.topic(PARTITIONS) as topic:
            row = CONTROLLER if victim == active_controller(nodes.admin) else BROKER
            with Writer(nodes, topic, EAGER_CLIENT) as writer:
                yield row, _longest_wait(nodes, writer, victim)
            nodes.start(victim)


def _longest_wait(nodes: Deployment, writer: Writer, victim: int) -> float:
    """Write steadily to every partition, until each has acknowledged a write since the kill."""
    writer.write_one_to_each(PARTITIONS)
    waits: dict[int, float] = {}

    def delivered(partition: int, error: KafkaError | None, message: Message) -> None:
        writer.note_outcome(error, message)
        waits.setdefault(partition, perf_counter() - killed)

    killed = perf_counter()
    nodes.kill(victim)
    while len(waits) < PARTITIONS:
        for partition in range(PARTITIONS):
            report = partial(delivered, partition)
            writer.producer.produce(writer.topic, VALUE, partition=partition, on_delivery=report)
        sleep(WRITE_INTERVAL)
        writer.producer.poll(0)
    writer.flush()
    return max(waits.values())


WORKLOAD = Workload(run, (BROKER, CONTROLLER), max_rounds=1, disruptive=True)
