"""The program of a node that `up` or `Cluster` started. Standard input leads to the parent."""

import asyncio
import os
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from floodmark.cluster import control
from floodmark.cluster.injection.acknowledgements import Acknowledgements
from floodmark.cluster.injection.links import FaultyNetwork
from floodmark.cluster.injection.power import NotingDisk
from floodmark.cluster.serving import load_config, serve
from floodmark.errors import FloodmarkError
from floodmark.node.node import Node
from floodmark.runtime.real import real_world
from floodmark.runtime.world import World

PARENT = 0
ORPHAN_CHECK_INTERVAL = 0.5


def tell_parent(line: str) -> None:
    with suppress(OSError):
        os.write(PARENT, line.replace("\n", " ").encode(errors="replace") + b"\n")


class Supervision:
    def __init__(self, parent_process_id: int, ledger: str) -> None:
        self._ledger = ledger
        self._network = FaultyNetwork()
        self._acknowledgements = Acknowledgements()
        self._unfinished = b""
        self._parent_process_id = parent_process_id
        self._tasks: list[asyncio.Task[None]] = []

    def make_world(self) -> World:
        world = replace(real_world(), network=self._network)
        return replace(world, disk=NotingDisk(Path(self._ledger))) if self._ledger else world

    def begin(self, node: Node) -> None:
        node.middleware.append(self._acknowledgements.wrap)
        loop = asyncio.get_running_loop()
        loop.add_reader(PARENT, self._obey, node)
        self._tasks += map(loop.create_task, (self._report(node), self._watch_parent(node)))

    def _obey(self, node: Node) -> None:
        try:
            data = os.read(PARENT, 65536)
        except ConnectionError:
            data = b""
        if not data:
            asyncio.get_running_loop().remove_reader(PARENT)
            node.stop(hand_over=False)
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        for command, *arguments in (line.decode().split() for line in lines):
            if command == control.STOP_BROKER:
                node.stop_broker()
            elif command in (control.STOP, control.STOP_ALONE):
                node.stop(hand_over=command == control.STOP)
            else:
                self._inject(command, arguments)
                tell_parent(control.DONE)

    def _inject(self, command: str, arguments: list[str]) -> None:
        if command == control.DELAYS:
            pairs = (each.split("=") for each in arguments)
            self._network.set_delays({int(port): float(seconds) for port, seconds in pairs})
        elif command == control.DROP_ACKNOWLEDGEMENT:
            self._acknowledgements.to_drop += 1
        else:
            self._acknowledgements.to_drop = 0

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


def main(path: str, parent_process_id: str, ledger: str) -> None:
    supervision = Supervision(int(parent_process_id), ledger)
    try:
        # A ledger is for power cuts that are only acted out, one node at a time.
        config = replace(load_config(path, {}), brokers_fail_apart=bool(ledger))
        serve(config, supervision.begin, supervision.make_world)
    except FloodmarkError as error:
        tell_parent(control.FAILED + str(error))
        sys.exit(f"floodmark: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:])
