"""Cuts and delays the connections that a node opens, which all lead to other nodes.

A cut link loses nothing and reports nothing, as TCP does when its packets are dropped: what was
sent arrives once the link is whole again, unless either end has given up.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf

from floodmark.runtime.real.network import RealNetwork
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import Address, Link, Part, Receiver

CUT = inf
SCRATCH_BYTES = 256 * 1024


class FaultyNetwork(RealNetwork):
    def __init__(self) -> None:
        self.delays: Mapping[int, float] = {}
        """Seconds each way, by the port at the other end."""
        self.changed = Signal()
        self.scratch = memoryview(bytearray(SCRATCH_BYTES))
        self.lanes: dict[_Lane, None] = {}
        """Those that hold something back."""

    def set_delays(self, delays: Mapping[int, float]) -> None:
        self.delays = delays
        self.changed.notify()
        for lane in list(self.lanes):
            lane.release()

    async def connect(self, address: Address, receiver: Receiver) -> None:
        await self.changed.until(lambda: self.delays.get(address.port) != CUT)
        await super().connect(address, _FaultyLink(self, address.port, receiver))


class _Lane:
    """One direction of a connection."""

    def __init__(self, network: FaultyNetwork, port: int) -> None:
        self._network, self._port = network, port
        self._held: deque[tuple[float, Callable[[], None]]] = deque()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_clear(self) -> bool:
        return not self._held and self._port not in self._network.delays

    def carry(self, arrive: Callable[[], None]) -> None:
        self._held.append((asyncio.get_running_loop().time(), arrive))
        self._network.lanes[self] = None
        self.release()

    def drop_all(self) -> None:
        self._held.clear()

    def release(self) -> None:
        loop, delay = asyncio.get_running_loop(), self._network.delays.get(self._port, 0.0)
        while self._held and self._held[0][0] + delay <= loop.time():
            self._held.popleft()[1]()
        if self._timer is not None:
            self._timer.cancel()
        if not self._held:
            self._network.lanes.pop(self, None)
        elif delay != CUT:
            self._timer = loop.call_later(self._held[0][0] + delay - loop.time(), self.release)


class _FaultyLink:
    """A receiver to the socket, and a link to the node."""

    def __init__(self, network: FaultyNetwork, port: int, receiver: Receiver) -> None:
        self.congested = False
        self._receiver = receiver
        self._scratch = network.scratch
        self._outgoing, self._incoming = _Lane(network, port), _Lane(network, port)

    def connected(self, link: Link) -> None:
        self._link = link
        self._receiver.connected(self)

    def receive_buffer(self) -> memoryview:
        return self._receiver.receive_buffer() if self._incoming.is_clear else self._scratch

    def received(self, count: int) -> None:
        if self._incoming.is_clear:
            self._receiver.received(count)
        else:
            self._incoming.carry(partial(self._deliver, memoryview(bytes(self._scratch[:count]))))

    def drained(self) -> None:
        self._receiver.drained()

    def disconnected(self, rejection: str | None = None) -> None:
        self._incoming.carry(self._receiver.disconnected)

    def peer_host(self) -> str:
        return self._link.peer_host()

    def peer_name(self) -> None:
        return None

    def send(self, parts: Sequence[Part]) -> None:
        if self._outgoing.is_clear:
            self._link.send(parts)
        else:
            self._outgoing.carry(partial(self._link.send, parts))

    def set_reading(self, reading: bool) -> None:
        self._link.set_reading(reading)

    def close(self) -> None:
        # A server takes a closed connection for no sign of anything, so this need not wait.
        self._outgoing.drop_all()
        self._link.close()

    def _deliver(self, data: memoryview) -> None:
        while data:
            space = self._receiver.receive_buffer()
            count = min(len(space), len(data))
            space[:count], data = data[:count], data[count:]
            self._receiver.received(count)
