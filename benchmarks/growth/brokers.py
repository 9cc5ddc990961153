"""Whether a byte costs the same when the load and the number of brokers grow together."""

from collections.abc import Iterator
from statistics import median
from time import perf_counter

from benchmarks.deployment import processor_seconds_of
from benchmarks.frames import write_frames
from benchmarks.measures import Scale
from benchmarks.writer import RECORD_BYTES
from tools.rig import Rig

SIZES = (3, 6, 12)
"""Three replicas need three brokers, so these are one, two and four times the smallest cluster."""
PARTITIONS_A_BROKER, RECORDS_A_BATCH, BATCHES = 6, 1000, 10
INTERVAL = 0.6
"""So each broker takes 10 MB a second, of which two cores can carry twelve."""


def table(scale: Scale) -> Iterator[str]:
    yield "| Brokers | Written, MB/s | Broker CPU, s/GB | Ratio |"
    yield "|-|-|-|-|"
    rounds = [[_measure(size, scale) for size in SIZES] for _ in range(min(scale.rounds, 3))]
    medians = [
        (median(rate for rate, _ in samples), median(cost for _, cost in samples))
        for samples in zip(*rounds, strict=True)
    ]
    for size, (rate, cost) in zip(SIZES, medians, strict=True):
        yield f"| {size} | {rate:.0f} | {cost:.2f} | {cost / medians[0][1]:.2f} |"


def _measure(brokers: int, scale: Scale) -> tuple[float, float]:
    with Rig(brokers) as rig:
        rig.create_topic("load", partitions := PARTITIONS_A_BROKER * brokers)
        write_frames(rig.admin, "load", RECORDS_A_BATCH, 2)
        process_ids, batches = [rig.process_id(each) for each in rig.addresses], scale.of(BATCHES)
        began, used = perf_counter(), processor_seconds_of(process_ids)
        write_frames(rig.admin, "load", RECORDS_A_BATCH, batches, INTERVAL)
        size = partitions * batches * RECORDS_A_BATCH * RECORD_BYTES
        cost = (processor_seconds_of(process_ids) - used) / (size / 1e9)
        # The last batches have an interval too. A cluster that falls behind shows a lower rate.
        return size / 1e6 / max(perf_counter() - began, batches * INTERVAL), cost
