"""Writing and reading with a client that costs next to nothing."""

from benchmarks.deployment import Deployment, touch_memory
from benchmarks.frames import read_frames, write_frames
from benchmarks.measures import Row, Samples, Scale, Stopwatch, Workload, with_processor
from benchmarks.workloads.bulk import check_stored
from benchmarks.writer import PARTITIONS, RECORD_BYTES

LARGE, READING, SMALL = (
    with_processor(
        Row(f"frames-{name}", f"Ready-made requests: {title}", "MB/s", higher_is_better=True)
    )
    for name, title in (("bulk", "1 MB batches"), ("read", "read back"), ("small", "16 KB batches"))
)


def run(nodes: Deployment, scale: Scale) -> Samples:
    for rows, records_a_batch, batches in (
        (LARGE, 1000, scale.of(50)),
        (SMALL, 16, scale.of(1000)),
    ):
        with nodes.topic(PARTITIONS) as topic:
            # A new topic's followers may take a second to start fetching.
            write_frames(nodes.admin, topic, 1, 1)
            records = records_a_batch * batches
            size = PARTITIONS * records * RECORD_BYTES
            touch_memory(size)
            stopwatch = Stopwatch(nodes)
            write_frames(nodes.admin, topic, records_a_batch, batches)
            yield from zip(rows, stopwatch.rates(size), strict=True)
            check_stored(nodes, topic, PARTITIONS * (1 + records))
            if rows is LARGE:
                stopwatch = Stopwatch(nodes)
                read_frames(nodes.admin, topic, 1 + records)
                yield from zip(READING, stopwatch.rates(size), strict=True)


WORKLOAD = Workload(run, (*LARGE, *READING, *SMALL))
