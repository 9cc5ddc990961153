"""The asking end of a connection, shared by nodes and operator tools."""

import asyncio
from collections import deque
from typing import Any, NamedTuple, cast

from floodmark.network.frames import LENGTH, FrameReader, finish_frame
from floodmark.network.headers import REQUEST_HEADER, response_has_tags, skip_tags
from floodmark.protocol.codec import MALFORMED, decoder, encoder
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import Address, Link, Network, Part

CLIENT_ID = b"floodmark"
LARGEST_RESPONSE = 2**31 - 1


class Unreachable(Exception):
    """No reply came. The request may or may not have been carried out."""

    def __init__(self, reason: str, *, refused: bool = False) -> None:
        super().__init__(reason)
        self.refused = refused
        """Nothing listens at the address: proof that no process serves there now."""


class _Call(NamedTuple):
    correlation_id: int
    api: Api[Any, Any]
    version: int
    result: "asyncio.Future[Any] | None"


class _Connection:
    def __init__(self) -> None:
        self.calls: deque[_Call] = deque()
        self.failure: Unreachable | None = None
        self.ended = Signal()
        self.dialling: asyncio.Task[None] | None = None
        self._frames = FrameReader(LARGEST_RESPONSE)
        self._link: Link | None = None
        self._unsent: list[Part] = []

    async def dial(self, network: Network, address: Address) -> None:
        try:
            await network.connect(address, self)
        except OSError as error:
            refused = isinstance(error, ConnectionRefusedError)
            self.fail(Unreachable(error.strerror or str(error), refused=refused))

    def send(self, parts: list[Part]) -> None:
        if self._link is None:
            self._unsent += parts
        else:
            self._link.send(parts)

    def fail(self, failure: Unreachable) -> None:
        if self.failure is not None:
            return
        self.failure = failure
        if self._link is not None:
            self._link.close()
        elif self.dialling is not None:
            self.dialling.cancel()
        while self.calls:
            result = self.calls.popleft().result
            if result is not None and not result.done():
                result.set_result(failure)
        self.ended.notify()

    def connected(self, link: Link) -> None:
        self._link = link
        if self.failure is not None:
            link.close()
        else:
            link.send(self._unsent)
            self._unsent = []

    def receive_buffer(self) -> memoryview:
        return self._frames.space()

    def received(self, count: int) -> None:
        self._frames.filled(count)
        try:
            while self.failure is None and (frame := self._frames.peek()) is not None:
                self._frames.consume(frame)
                self._deliver(frame)
        except MALFORMED as error:
            self.fail(Unreachable(f"its reply is not in Kafka's protocol ({error})"))

    def drained(self) -> None:
        """Callers bound what they have in flight, so there is nothing to resume."""

    def disconnected(self) -> None:
        self.fail(Unreachable("the connection was closed"))

    def _deliver(self, frame: memoryview) -> None:
        correlation_id, api, version, result = self.calls[0]
        if LENGTH.unpack_from(frame)[0] != correlation_id:
            raise ValueError("wrong correlation id")
        if len(self.calls) > 1:
            # The next reply could overwrite the buffer before the caller has run.
            frame = memoryview(bytes(frame))
        position = skip_tags(frame, 4) if response_has_tags(api, version) else 4
        response = decoder(api, version, False)(frame, position)
        self.calls.popleft()
        if result is not None and not result.done():
            result.set_result(response)


class Client:
    """Requests to one address, over a connection that is opened whenever there is none.

    Records in a reply are a view of the receive buffer, valid until the next request.
    """

    def __init__(self, network: Network, address: Address) -> None:
        self.address = address
        self._network = network
        self._connection: _Connection | None = None
        self._correlation_id = 0

    async def request(
        self,
        api: Api[Request, Response],
        request: Request,
        timeout: float,
        version: int | None = None,
    ) -> Response:
        """Send the newest version unless told otherwise. Raise Unreachable without a reply."""
        loop = asyncio.get_running_loop()
        result = loop.create_future()
        connection = self._send(api, request, api.newest if version is None else version, result)
        timer = loop.call_later(timeout, _time_out, connection, result, timeout)
        try:
            response = await result
        except asyncio.CancelledError:
            # The abandoned request may stay parked, and would hold up later ones.
            connection.fail(Unreachable("an earlier request was abandoned"))
            raise
        finally:
            timer.cancel()
        if isinstance(response, Unreachable):
            raise Unreachable(str(response), refused=response.refused)
        return cast(Response, response)

    def post(self, api: Api[Request, Response], request: Request, version: int) -> None:
        """Send a request whose reply is of no interest."""
        self._send(api, request, version, None)

    async def wait_for_disconnection(self, timeout: float) -> None:
        if self._connection is not None and self._connection.failure is None:
            await self._connection.ended.wait(timeout)

    def close(self) -> None:
        """Fail what is in flight. A later request connects again."""
        if self._connection is not None:
            self._connection.fail(Unreachable("the connection was given up"))

    def _send(
        self,
        api: Api[Request, Response],
        request: Request,
        version: int,
        result: "asyncio.Future[Any] | None",
    ) -> _Connection:
        self._correlation_id = (self._correlation_id + 1) & 0x7FFFFFFF
        parts = request_frame(api, version, self._correlation_id, request)

        connection = self._connection
        if connection is None or connection.failure is not None:
            connection = self._connection = _Connection()
            connection.dialling = asyncio.get_running_loop().create_task(
                connection.dial(self._network, self.address)
            )
        connection.calls.append(_Call(self._correlation_id, api, version, result))
        connection.send(parts)
        return connection


def request_frame(
    api: Api[Request, Response], version: int, correlation_id: int, request: Request
) -> list[Part]:
    first = bytearray(LENGTH.size)
    first += REQUEST_HEADER.pack(api.key, version, correlation_id, len(CLIENT_ID))
    first += CLIENT_ID + b"\0" if version >= api.flexible_since else CLIENT_ID
    return finish_frame(first, encoder(api, version, True)(request, first))


def _time_out(connection: _Connection, result: "asyncio.Future[Any]", timeout: float) -> None:
    if not result.done():
        connection.fail(Unreachable(f"no reply within {timeout:.3g} s"))
