"""What a benchmark is made of: workloads that yield samples for rows, at some scale."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from time import perf_counter

from benchmarks.deployment import Deployment


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    unit: str
    higher_is_better: bool = False


class Stopwatch:
    """Measures the time that passes, and the processor time that the brokers use."""

    def __init__(self, nodes: Deployment) -> None:
        self._nodes = nodes
        self._used, self._began = nodes.processor_seconds(), perf_counter()

    def seconds(self) -> tuple[float, float]:
        return perf_counter() - self._began, self._nodes.processor_seconds() - self._used

    def rates(self, size: int) -> tuple[float, float]:
        """Return megabytes a second, and the brokers' processor seconds a gigabyte."""
        elapsed, used = self.seconds()
        return size / 1e6 / elapsed, used / (size / 1e9)

    def rates_of_records(self, count: int) -> tuple[float, float]:
        """Return records a second, and the brokers' processor microseconds for each."""
        elapsed, used = self.seconds()
        return count / elapsed, 1e6 * used / count


def with_processor(row: Row, unit: str = "s/GB") -> tuple[Row, Row]:
    return row, Row(f"{row.name}-cpu", f"{row.title}: broker CPU", unit)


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
