"""What it costs on this machine merely to copy bytes as replication does.

A leader receives a frame, writes it to a file, sends it from there to two followers, and answers
once both have written it. Nothing is parsed or checked. It takes one frame at a time, so a broker
that replicates several small batches together can beat it there.
"""

import argparse
import multiprocessing
import os
import socket
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median
from time import perf_counter

from benchmarks.deployment import NODES, processor_seconds_of, touch_memory
from benchmarks.frames import Link
from benchmarks.measures import FULL, QUICK, Scale
from benchmarks.report import machine, summary

DONE = READ = (1).to_bytes(4) + b"!"
"""Frames of one byte: a server's answer to a write, and a client's request for a stored frame."""


def _serve(upstream: socket.socket, downstream: Sequence[socket.socket], synced: bool) -> None:
    link, followers, position, size = Link(upstream), list(map(Link, downstream)), 0, 0
    with tempfile.TemporaryFile() as file:
        while frame := link.receive():
            if len(frame) == 1:
                position = (position + size) % os.fstat(file.fileno()).st_size
                os.sendfile(upstream.fileno(), file.fileno(), position, size)
                continue
            position += size
            size = os.pwritev(file.fileno(), [len(frame).to_bytes(4), frame], position)
            for each in downstream:
                os.sendfile(each.fileno(), file.fileno(), position, size)
            if synced:
                os.fsync(file.fileno())
            for follower in followers:
                follower.receive()
            upstream.sendall(DONE)


def _connected(held: ExitStack) -> tuple[socket.socket, socket.socket]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        near = held.enter_context(socket.create_connection(listener.getsockname()))
        return near, held.enter_context(listener.accept()[0])


class Floor:
    """Three leaders, each with two followers of its own."""

    def __init__(self, held: ExitStack, *, synced: bool) -> None:
        self._synced = synced
        self._process_ids: list[int] = []
        self.leaders = [
            Link(self._start(held, [self._start(held, []), self._start(held, [])])) for _ in NODES
        ]

    def measure(self, frame: bytes, count: int, size: int) -> tuple[float, float]:
        """Return megabytes a second, and the servers' processor seconds a gigabyte."""

        def send(leader: Link) -> None:
            for _ in range(count):
                leader.socket.sendall(frame)
                leader.receive()

        began, used = perf_counter(), processor_seconds_of(self._process_ids)
        with ThreadPoolExecutor(len(NODES)) as threads:
            list(threads.map(send, self.leaders))
        total = len(NODES) * count * size
        cost = (processor_seconds_of(self._process_ids) - used) / (total / 1e9)
        return total / 1e6 / (perf_counter() - began), cost

    def round_trip_ms(self, frame: bytes) -> float:
        began = perf_counter()
        self.leaders[0].socket.sendall(frame)
        self.leaders[0].receive()
        return 1000 * (perf_counter() - began)

    def _start(self, held: ExitStack, followers: list[socket.socket]) -> socket.socket:
        near, far = _connected(held)
        arguments = (far, followers, self._synced)
        process = multiprocessing.get_context("fork").Process(target=_serve, args=arguments)
        process.start()
        held.callback(process.join)
        held.callback(process.kill)
        self._process_ids.append(process.pid or 0)
        return near


def _frame(size: int) -> bytes:
    return size.to_bytes(4) + os.urandom(size)


def _bulk(floor: Floor, scale: Scale) -> tuple[float, ...]:
    count, size = scale.of(100), 1_000_000
    touch_memory(len(NODES) * count * size)
    return *floor.measure(_frame(size), count, size), *floor.measure(READ, count, size)


def _small(floor: Floor, scale: Scale) -> tuple[float, ...]:
    return floor.measure(_frame(16_000), scale.of(2000), 16_000)


def _single(floor: Floor, scale: Scale) -> tuple[float, ...]:
    frame = _frame(1000)
    return (median(floor.round_trip_ms(frame) for _ in range(scale.of(2000))),)


CASES: dict[Callable[[Floor, Scale], tuple[float, ...]], tuple[str, ...]] = {
    _bulk: (
        *("Write, 1 MB at a time, MB/s", "Write, 1 MB at a time: CPU, s/GB"),
        *("Read back, MB/s", "Read back: CPU, s/GB"),
    ),
    _small: ("Write, 16 KB at a time, MB/s", "Write, 16 KB at a time: CPU, s/GB"),
    _single: ("One write to its acknowledgement, p50, ms",),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.floor", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--synced", action="store_true", help="every replica syncs each write")
    options = parser.parse_args()
    scale = QUICK if options.quick else FULL
    print("| Median (lowest to highest) | Copying alone |\n|-|-|")
    for case, titles in CASES.items():
        rounds = []
        for _ in range(scale.rounds):
            with ExitStack() as held:
                rounds.append(case(Floor(held, synced=options.synced), scale))
        for title, samples in zip(titles, zip(*rounds, strict=True), strict=True):
            print(f"| {title} | {summary(list(samples))} |")
    print(f"\n{machine()}")


if __name__ == "__main__":
    main()
