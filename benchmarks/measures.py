"""What a benchmark is made of: workloads that yield samples for rows, at some scale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchmarks.deployment import Deployment


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: str
    higher_is_better: bool = False


@dataclass(frozen=True)
class Scale:
    warm_up_seconds: dict[str, float]
    rounds: int
    large_batch_records: int
    small_batch_records: int
    single_writes: int


FULL = Scale({"Kafka": 120, "Floodmark": 10}, 5, 300_000, 40_000, 2000)
QUICK = Scale({"Kafka": 0, "Floodmark": 0}, 1, 20_000, 5000, 200)

Samples = Iterator[tuple[Row, float]]


@dataclass(frozen=True)
class Workload:
    run: Callable[[Deployment, Scale], Samples]
    rows: tuple[Row, ...]
    most_rounds: int = FULL.rounds
    cold: bool = False
    """Each round gets nodes of its own, which are not yet started."""
    disruptive: bool = False
    """It restarts nodes, so it is no part of the warm-up and comes after all that needs one."""
