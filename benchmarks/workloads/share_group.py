"""A worker of a share group takes the records that wait, and accepts them."""

from contextlib import closing

from confluent_kafka import ShareConsumer

from benchmarks.deployment import Deployment
from benchmarks.measures import Row, Samples, Scale, Stopwatch, Workload, with_processor
from benchmarks.reader import READ_TIMEOUT
from benchmarks.workloads.bulk import SMALL_BATCH, write
from benchmarks.writer import PARTITIONS, client_log
from floodmark.admin.settings import alter_group
from floodmark.errors import FloodmarkError

ROWS = with_processor(
    Row("share", "A share group", "records/s", higher_is_better=True), "µs a record"
)


def run(nodes: Deployment, scale: Scale) -> Samples:
    with nodes.topic(PARTITIONS) as topic:
        write(nodes, topic, records := scale.of(100_000), SMALL_BATCH, timed=False)
        admin = nodes.admin
        admin.run(alter_group(admin.connections, topic, {"share.auto.offset.reset": "earliest"}))
        # A broker whose partitions have run dry would keep the worker waiting for half a second.
        settings = {"group.id": topic, "fetch.wait.max.ms": 10, "logger": client_log}
        with closing(ShareConsumer(nodes.client_settings | settings)) as worker:
            worker.subscribe([topic])

            def take() -> int:
                """Each poll also accepts the records of the one before."""
                messages = worker.poll(READ_TIMEOUT)
                if not messages or any(each.delivery_count() != 1 for each in messages):
                    raise FloodmarkError("a share group is not given each record once")
                return len(messages)

            # The clock starts once the worker has joined.
            left = timed = records + PARTITIONS - take()
            stopwatch = Stopwatch(nodes)
            while left > 0:
                left -= take()
            if any(worker.commit_sync().values()):
                raise FloodmarkError("a share group's records could not be accepted")
            yield from zip(ROWS, stopwatch.rates_of_records(timed), strict=True)


WORKLOAD = Workload(run, ROWS, max_rounds=3)
