"""A topic of 3,000 partitions: made, left alone, and robbed of a third of its leaders."""

from time import perf_counter, sleep

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.workloads.failover import EAGER_CLIENT
from benchmarks.writer import Writer

CREATION = Row("partitions-create", "3,000 partitions: create, and write to each", "s")
IDLE = Row("partitions-idle", "3,000 partitions: idle CPU", "% of a core")
FAILOVER = Row("partitions-failover", "3,000 partitions: kill -9, and write to each", "s")

QUIET_SECONDS = 10
# So large a reply would keep both cores busy if it were asked for as often as for six partitions.
CLIENT = EAGER_CLIENT | {"topic.metadata.refresh.interval.ms": 500, "retry.backoff.max.ms": 500}


def run(nodes: Deployment, scale: Scale) -> Samples:
    partitions, start = scale.of(3000), perf_counter()
    with nodes.topic(partitions) as topic:
        with Writer(nodes, topic, {"linger.ms": 0}) as writer:
            writer.write_one_to_each(partitions)
            yield CREATION, perf_counter() - start

        sleep(scale.of(QUIET_SECONDS))
        before = nodes.processor_seconds()
        sleep(scale.of(QUIET_SECONDS))
        yield IDLE, 100 * (nodes.processor_seconds() - before) / scale.of(QUIET_SECONDS)

        victim = nodes.ordinary_node()
        with Writer(nodes, topic, CLIENT) as writer:
            writer.write_one_to_each(partitions)
            start = perf_counter()
            nodes.kill(victim)
            writer.write_one_to_each(partitions)
            yield FAILOVER, perf_counter() - start
        nodes.start(victim)


WORKLOAD = Workload(run, (CREATION, IDLE, FAILOVER), max_rounds=1, disruptive=True)
