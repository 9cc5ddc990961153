"""A world for a test to run in, without a node: simulated, or this machine's."""

import asyncio
import socket
from random import Random

from floodmark.runtime.real import real_world
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import Address, World
from floodmark.sim.disk import Drive, SimulatedDisk
from floodmark.sim.loop import ProcessLoop, Scheduler
from floodmark.sim.network import Fabric, SimulatedNetwork


def reraise(error):
    raise error


class SimulatedHost:
    directory = "/data"
    address = Address("here", 9092)

    def __init__(self):
        self.random = Random(0)
        self._scheduler = Scheduler(self.random)
        self._loop = ProcessLoop(self._scheduler, reraise)
        self._network = SimulatedNetwork(Fabric(self._scheduler), self.address.host, self._loop)
        self.drive = Drive(self.random)
        self._begin_process()
        self.disk.make_directory(self.directory)
        self.disk.sync_now("/")

    def _begin_process(self):
        self.disk = SimulatedDisk(self.drive)
        self.world = World(self._loop, self.random, self._network, self.disk, self._loop)
        self.tasks = Tasks(reraise)

    async def restart(self, power_loss=None):
        """End the process. A power loss is "total" or "torn" for what was not synced."""
        # A task that is cancelled before its first step would warn that it never ran.
        await asyncio.sleep(0)
        self.tasks.cancel()
        self.disk.revoke()
        if power_loss:
            self.drive.lose_power(torn=power_loss == "torn")
        self._begin_process()

    def run(self, work):
        task = self._loop.create_task(work)
        while not task.done():
            assert self._scheduler.step(float("inf")), "the test waits for what cannot happen"
        task.result()

    def close(self):
        self._loop.end()


class RealHost:
    def __init__(self, directory, run):
        self.directory, self.run = str(directory), run
        self.world = real_world()
        self.disk = self.world.disk
        # Bound but not listening: the port refuses connections, and stays this test's own.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.address = Address(*self._reservation.getsockname())

    def close(self):
        self._reservation.close()
