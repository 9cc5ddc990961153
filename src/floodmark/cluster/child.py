"""The program of a node that `up` or `Cluster` started. Standard input leads to the parent."""

import asyncio
import os
import sys
from contextlib import suppress

from floodmark.cluster import control
from floodmark.cluster.serving import load_config, serve
from floodmark.errors import FloodmarkError
from floodmark.node.node import Node

PARENT = 0
ORPHAN_CHECK_INTERVAL = 0.5


def tell_parent(line: str) -> None:
    with suppress(OSError):
        os.write(PARENT, line.replace("\n", " ").encode(errors="replace") + b"\n")


class Supervision:
    def __init__(self, parent_process_id: int) -> None:
        self._parent_process_id = parent_process_id
        self._tasks: list[asyncio.Task[None]] = []

    def begin(self, node: Node) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(PARENT, self._obey, node)
        self._tasks += map(loop.create_task, (self._report(node), self._watch_parent(node)))

    def _obey(self, node: Node) -> None:
        try:
            commands = os.read(PARENT, 4096).decode().split()
        except ConnectionError:
            commands = []
        if not commands:
            asyncio.get_running_loop().remove_reader(PARENT)
        for command in commands or [control.STOP_ALONE]:
            if command == control.STOP_BROKER:
                node.stop_broker()
            else:
                node.stop(hand_over=command == control.STOP)

    async def _report(self, node: Node) -> None:
        await node.changed.until(lambda: node.ready or node.broker_stopped)
        if node.ready:
            tell_parent(control.READY)
        await node.changed.until(lambda: node.broker_stopped)
        tell_parent(control.BROKER_STOPPED)

    async def _watch_parent(self, node: Node) -> None:
        # A fork of the parent keeps the socket open, so its closing is not the only sign.
        while os.getppid() == self._parent_process_id:
            await asyncio.sleep(ORPHAN_CHECK_INTERVAL)
        node.stop(hand_over=False)


def main(path: str, parent_process_id: str) -> None:
    try:
        serve(load_config(path, {}), Supervision(int(parent_process_id)).begin)
    except FloodmarkError as error:
        tell_parent(control.FAILED + str(error))
        sys.exit(f"floodmark: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
