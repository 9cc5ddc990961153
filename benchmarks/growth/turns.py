"""The event loop's longest turn under each of the benchmark's loads."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.deployment import NODES, Deployment, Floodmark
from benchmarks.measures import Scale
from benchmarks.workloads import WORKLOADS


class Watched(Floodmark):
    def command(self, file: Path) -> list[str]:
        return [sys.executable, "-m", "benchmarks.growth.watched_node", str(file)]


def table(scale: Scale) -> Iterator[str]:
    yield "| Longest turn of any node's event loop | Processor time, ms | Elapsed, ms |"
    yield "|-|-|-|"
    with ExitStack() as held:
        nodes = Deployment(Watched(), held)
        nodes.start(*NODES)
        for workload in (each for each in WORKLOADS if not each.cold):
            before = len(nodes.log_lines())
            list(workload.run(nodes, scale))
            turns = [
                line.split()[1:] for line in nodes.log_lines()[before:] if line.startswith("turn ")
            ]
            longest = (max((float(each[column]) for each in turns), default=0) for column in (0, 1))
            yield "| `{}` | {:.0f} | {:.0f} |".format(workload.rows[0].name, *longest)
