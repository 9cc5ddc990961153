"""The event loop's longest turn under each of the benchmark's loads."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.deployment import NODES, Deployment, Floodmark
from benchmarks.growth.heavy_work import HEAVY_WORK
from benchmarks.measures import Scale
from benchmarks.workloads import WORKLOADS

HEADER = ("| Longest turn of any node's event loop | Processor time, ms | Elapsed, ms |", "|-|-|-|")


class Watched(Floodmark):
    def command(self, file: Path) -> list[str]:
        return [sys.executable, "-m", "benchmarks.growth.watched_node", str(file)]


def table(scale: Scale) -> Iterator[str]:
    yield from HEADER
    with ExitStack() as held:
        nodes = Deployment(Watched(), held)
        nodes.start(*NODES)
        for workload in (each for each in WORKLOADS if not each.cold):
            before = len(nodes.log_lines())
            list(workload.run(nodes, scale))
            yield _row(f"`{workload.rows[0].name}`", nodes.log_lines()[before:])


def heavy_table(scale: Scale) -> Iterator[str]:
    yield from HEADER
    for title, work in HEAVY_WORK.items():
        with ExitStack() as held:
            nodes = Deployment(Watched(), held)
            nodes.start(*NODES)
            steps = work(nodes, scale)
            next(steps)
            before = len(nodes.log_lines())
            next(steps, None)
            yield _row(title, nodes.log_lines()[before:])
            list(steps)


def _row(title: str, lines: list[str]) -> str:
    turns = [line.split()[1:] for line in lines if line.startswith("turn ")]
    longest = (max((float(each[column]) for each in turns), default=0) for column in (0, 1))
    return "| {} | {:.0f} | {:.0f} |".format(title, *longest)
