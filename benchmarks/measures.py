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
    goal: float | None = None
    """The least lead over Kafka that we hold ourselves to; 1 is level."""


@dataclass(frozen=True)
class Scale:
    warm_up_seconds: dict[str, float]
    rounds: int
    share: float
    """Of each workload's full size."""

    def of(self, size: int) -> int:
        return max(1, round(size * self.share))


FULL = Scale({"Kafka": 150, "Floodmark": 10}, 5, 1)
QUICK = Scale({"Kafka": 0, "Floodmark": 0}, 1, 0.02)

Samples = Iterator[tuple[Row, float]]


@dataclass(frozen=True)
class Workload:
    run: Callable[[Deployment, Scale], Samples]
    rows: tuple[Row, ...]
    max_rounds: int = FULL.rounds
    cold: bool = False
    """Each round gets nodes of its own, which are not yet started."""
    disruptive: bool = False
    """It restarts nodes, so it is no part of the warm-up and comes after all that needs one."""
