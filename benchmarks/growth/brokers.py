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
RECORDS_A_BATCH, BATCHES = 1000, 50
INTERVAL = 0.1
"""Each broker leads one partition, and takes 10 MB a second. Two cores can carry twelve such."""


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
        rig.create_topic("load", brokers)
        write_frames(rig.admin, "load", RECORDS_A_BATCH, 2)
        process_ids, batches = [rig.process_id(each) for each in rig.addresses], scale.of(BATCHES)
        began, used = perf_counter(), processor_seconds_of(process_ids)
        write_frames(rig.admin, "load", RECORDS_A_BATCH, batches, INTERVAL)
        size = brokers * batches * RECORDS_A_BATCH * RECORD_BYTES
        cost = (processor_seconds_of(process_ids) - used) / (size / 1e9)
        return size / 1e6 / (perf_counter() - began), cost
