"""A node that holds 5 GB comes back from kill -9."""

from time import perf_counter

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.workloads.bulk import LARGE_BATCH, write
from benchmarks.writer import PARTITIONS
from tools.rig import wait_for

RESTART = Row("restart", "Restart after kill -9 with 5 GB of log", "s")


def run(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        write(nodes, topic, scale.of(5_000_000), LARGE_BATCH, timed=False)
        victim = nodes.ordinary_node()
        nodes.kill(victim)

        def has_left() -> bool:
            partitions = nodes.admin.describe_topic(topic) or ()
            return all(victim not in each.isr for each in partitions)

        # Kafka refuses a new run of a broker until the old one's session has ended.
        wait_for(has_left, "the cluster to notice the kill")
        start = perf_counter()
        nodes.start(victim)
        yield RESTART, perf_counter() - start


WORKLOAD = Workload(run, (RESTART,), max_rounds=1, disruptive=True)
