"""From three processes launched on empty directories to a record on all three."""

from time import perf_counter

from benchmarks.deployment import NODES, Deployment
from benchmarks.measures import Row, Samples, Scale, Workload
from benchmarks.writer import Writer

START_UP = Row("start-up", "Launch to first replicated write", "s")


def run(nodes: Deployment, _: Scale) -> Samples:
    start = perf_counter()
    nodes.start(*NODES)
    # librdkafka asks for a producer id on a timer of half a second, which would be measured too.
    settings = {"enable.idempotence": False, "linger.ms": 0, "retry.backoff.ms": 10}
    with Writer(nodes, nodes.create_topic(1), settings) as writer:
        writer.write_one_to_each(1)
        yield START_UP, perf_counter() - start


WORKLOAD = Workload(run, (START_UP,), max_rounds=3, cold=True)
