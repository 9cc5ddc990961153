"""Runs workloads on both systems in turn, so that a change in the machine's speed hits both."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import cycle
from typing import TypeVar

from benchmarks.deployment import NODES, Deployment, System
from benchmarks.measures import Row, Scale, Workload

Results = dict[Row, dict[str, list[float]]]
"""Each row's samples, by the system's name."""
Contender = TypeVar("Contender")


def measure(
    systems: Sequence[System],
    workloads: Sequence[Workload],
    scale: Scale,
    *,
    tls: bool = False,
    synced: bool = False,
) -> tuple[Results, list[str]]:
    """Also return what was logged of elections and shrinking ISRs that no kill had caused."""
    upsets: list[str] = []
    results: Results = {row: defaultdict(list) for each in workloads for row in each.rows}

    def record(workload: Workload, nodes: Deployment) -> None:
        for row, value in workload.run(nodes, scale):
            results[row][nodes.system.name].append(value)
            _progress(f"{nodes.system.name}: {row.name} {value:.4g} {row.unit}")

    cold = [each for each in workloads if each.cold]
    steady = [each for each in workloads if not each.cold and not each.disruptive]
    disruptive = [each for each in workloads if each.disruptive]
    for workload, system in _interleaved(cold, systems, scale):
        with ExitStack() as held:
            record(workload, Deployment(system, held, tls=tls, synced=synced))
    if steady or disruptive:
        with ExitStack() as held:
            deployments = [
                _warmed(Deployment(system, held, tls=tls, synced=synced), steady, scale)
                for system in systems
            ]
            for phase in (steady, disruptive):
                for workload, nodes in _interleaved(phase, deployments, scale):
                    record(workload, nodes)
            upsets = [line for nodes in deployments for line in nodes.upsets()]
    return results, upsets


def _interleaved(
    workloads: Sequence[Workload], contenders: Sequence[Contender], scale: Scale
) -> Iterator[tuple[Workload, Contender]]:
    for number in range(scale.rounds):
        for workload in workloads:
            if number < workload.max_rounds:
                for contender in reversed(contenders) if number % 2 else contenders:
                    yield workload, contender


def _warmed(nodes: Deployment, workloads: Sequence[Workload], scale: Scale) -> Deployment:
    seconds = scale.warm_up_seconds[nodes.system.name] if workloads else 0
    _progress(f"{nodes.system.name}: starting, then warming up for {seconds:g} s")
    nodes.start(*NODES)
    deadline = time.monotonic() + seconds
    for workload in cycle(workloads):
        if time.monotonic() >= deadline:
            break
        list(workload.run(nodes, scale))
    return nodes


def _progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
