"""TCP between simulated hosts: ordered bytes that can be delayed, held back or cut off."""

import asyncio
import errno
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NoReturn

from floodmark.errors import UsageError
from floodmark.runtime.world import Address, FileRange, Listener, Part, Receiver, Tls
from floodmark.sim.loop import ProcessLoop, Scheduler

SEND_BUFFER_BYTES = 256 * 1024
NO_REQUEST = -1


class Kind(Enum):
    CONNECT = auto()
    ACCEPT = auto()
    REFUSE = auto()
    DATA = auto()
    CLOSE = auto()


@dataclass(slots=True, eq=False)
class Packet:
    kind: Kind
    sender: "End"
    data: bytes
    api_key: int
    """Of the request that this carries or answers."""
    sent_at: float
    due_at: float

    @property
    def source(self) -> str:
        return self.sender.host

    @property
    def destination(self) -> str:
        return self.sender.peer.host

    @property
    def port(self) -> int:
        """The listening port of its connection."""
        return self.sender.address.port

    @property
    def is_request(self) -> bool:
        return self.sender.dialled


Hold = Callable[[Packet], bool]


class Fabric:
    """The wires. A packet that is held back also holds up those behind it, as in TCP."""

    def __init__(
        self, scheduler: Scheduler, note: Callable[[bytes], None] = lambda _: None
    ) -> None:
        self.scheduler = scheduler
        self.note = note
        self.longest_delay = 0.001
        self.listeners: dict[Address, tuple[SimulatedNetwork, Callable[[], Receiver]]] = {}
        self.ends: dict[End, None] = {}
        self.holds: list[Hold] = []
        self.observers: list[Callable[[Packet], None]] = []
        """Each is shown every packet as it is sent."""
        self.stalled: dict[End, None] = {}

    def hold(self, rule: Hold) -> Hold:
        self.holds.append(rule)
        return rule

    def release(self, rule: Hold) -> None:
        self.holds.remove(rule)
        stalled, self.stalled = self.stalled, {}
        for end in stalled:
            self.scheduler.after(self.delay(), end.carry)

    def held(self, rule: Hold) -> list[Packet]:
        return [
            end.in_flight[0] for end in self.stalled if end.in_flight and rule(end.in_flight[0])
        ]

    def delay(self) -> float:
        return self.longest_delay * (0.05 + 0.95 * self.scheduler.random.random() ** 3)


class End:
    """One end of a connection, and the packets that it has sent."""

    peer: "End"

    def __init__(self, fabric: Fabric, host: str, address: Address, *, dialled: bool) -> None:
        self.fabric = fabric
        self.host = host
        self.address = address
        self.dialled = dialled
        self.congested = False
        self.in_flight: deque[Packet] = deque()
        self.owner: SimulatedNetwork | None = None
        self.outcome: asyncio.Future[bool] | None = None
        self._receiver: Receiver | None = None
        self._api_key = NO_REQUEST
        self._pending: deque[Part] = deque()
        self._unread = bytearray()
        self._outstanding = 0
        self._reading = True
        self._peer_closed = False

    def attach(self, owner: "SimulatedNetwork") -> None:
        self.owner = owner
        self.fabric.ends[self] = None

    def open(self, make_receiver: Callable[[], Receiver]) -> None:
        if self.owner is not None:
            self._receiver = make_receiver()
            self._receiver.connected(self)
            self._read()

    def send(self, parts: Sequence[Part]) -> None:
        self._pending.extend(parts)
        data = bytearray()
        while self._pending and self._outstanding + len(data) < SEND_BUFFER_BYTES and self.owner:
            part = self._pending.popleft()
            if isinstance(part, FileRange) and part.stale:
                self.close()
            else:
                data += part.read() if isinstance(part, FileRange) else part
        if data and self.owner is not None:
            if self.dialled:
                self._api_key = int.from_bytes(data[4:6])
            self._outstanding += len(data)
            self.transmit(Kind.DATA, bytes(data))
        self.congested = self._outstanding >= SEND_BUFFER_BYTES

    def peer_name(self) -> None:
        return None

    def peer_host(self) -> str:
        return self.peer.host

    def set_reading(self, reading: bool) -> None:
        self._reading = reading
        if reading and self.owner is not None:
            self.owner.loop.call_soon(self._read)

    def close(self) -> None:
        if self.owner is not None:
            self.drop()
            self.transmit(Kind.CLOSE)

    def drop(self) -> None:
        """Forget the connection without telling the other end."""
        if self.owner is not None:
            if self._receiver is not None:
                self.owner.loop.call_soon(self._receiver.disconnected)
            self.owner = None
            del self.fabric.ends[self]

    def transmit(self, kind: Kind, data: bytes = b"") -> None:
        scheduler, delay = self.fabric.scheduler, self.fabric.delay()
        api_key = (self if self.dialled else self.peer)._api_key if data else NO_REQUEST
        packet = Packet(kind, self, data, api_key, scheduler.now, scheduler.now + delay)
        self.in_flight.append(packet)
        scheduler.after(delay, self.carry)
        for observer in self.fabric.observers:
            observer(packet)

    def carry(self) -> None:
        fabric = self.fabric
        while self.in_flight and self.in_flight[0].due_at <= fabric.scheduler.now:
            for rule in fabric.holds:
                if rule(self.in_flight[0]):
                    fabric.stalled[self] = None
                    return
            self.peer._arrive(self.in_flight.popleft())

    def _arrive(self, packet: Packet) -> None:
        if packet.kind is Kind.CONNECT:
            if (listening := self.fabric.listeners.get(self.address)) is None:
                self.transmit(Kind.REFUSE)
                return
            # The kernel accepts, even for a process that is paused.
            self.attach(listening[0])
            self.transmit(Kind.ACCEPT)
            listening[0].loop.call_soon(self.open, listening[1])
        elif self.owner is None:
            if packet.kind in (Kind.DATA, Kind.ACCEPT):
                self.transmit(Kind.CLOSE)
        elif packet.kind in (Kind.ACCEPT, Kind.REFUSE):
            if self.outcome is not None and not self.outcome.done():
                self.outcome.set_result(packet.kind is Kind.ACCEPT)
        else:
            self.fabric.note(packet.data)
            self._unread += packet.data
            self._peer_closed |= packet.kind is Kind.CLOSE
            self.owner.loop.call_soon(self._read)

    def _read(self) -> None:
        receiver, random = self._receiver, self.fabric.scheduler.random
        while receiver is not None and self._unread and self._reading and self.owner:
            space = receiver.receive_buffer()
            count = min(len(space), len(self._unread))
            if random.random() < 0.05:
                count = random.randint(1, count)
            space[:count] = self._unread[:count]
            del self._unread[:count]
            self.peer._acknowledge(count)
            receiver.received(count)
        if receiver is not None and self._peer_closed and not self._unread:
            self.drop()

    def _acknowledge(self, count: int) -> None:
        self._outstanding -= count
        if self.congested and self.owner is not None:
            self.owner.loop.call_soon(self._drain)

    def _drain(self) -> None:
        if self.congested and self.owner is not None and self._receiver is not None:
            self.send(())
            if not self.congested:
                self._receiver.drained()


class _Listening:
    def __init__(self, network: "SimulatedNetwork", address: Address) -> None:
        self.close = partial(network.stop_listening, address)


class SimulatedNetwork:
    """One process's sockets."""

    def __init__(self, fabric: Fabric, host: str, loop: ProcessLoop) -> None:
        self.loop = loop
        self._fabric = fabric
        self._host = host

    async def listen(self, address: Address, accept: Callable[[], Receiver]) -> Listener:
        address = Address(address.host or self._host, address.port)
        if address in self._fabric.listeners:
            raise OSError(errno.EADDRINUSE, "Address already in use")
        self._fabric.listeners[address] = (self, accept)
        return _Listening(self, address)

    def stop_listening(self, address: Address) -> None:
        if self._fabric.listeners.get(address, (None,))[0] is self:
            del self._fabric.listeners[address]

    async def connect(self, address: Address, receiver: Receiver) -> None:
        near = End(self._fabric, self._host, address, dialled=True)
        far = End(self._fabric, address.host, address, dialled=False)
        near.peer, far.peer = far, near
        near.attach(self)
        near.outcome = self.loop.create_future()
        near.transmit(Kind.CONNECT)
        try:
            accepted = await near.outcome
        except asyncio.CancelledError:
            near.close()
            raise
        if not accepted:
            near.drop()
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        if near.owner is None:
            raise ConnectionResetError(errno.ECONNRESET, "Connection reset by peer")
        near.open(lambda: receiver)

    def secured(self, tls: Tls) -> NoReturn:
        raise UsageError("the simulated network has no TLS")

    async def download(self, url: str) -> bytes:
        raise OSError(f"nothing serves {url} in a simulation")

    def host_name(self) -> str:
        return self._host

    def revoke(self, *, silently: bool) -> None:
        """The kernel closes a dead process's sockets; a machine without power says nothing."""
        for address in list(self._fabric.listeners):
            self.stop_listening(address)
        for end in [end for end in self._fabric.ends if end.owner is self]:
            if silently:
                end.drop()
            else:
                end.close()
