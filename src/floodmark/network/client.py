"""The asking end of a connection, shared by nodes and operator tools."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from math import inf
from typing import Any, cast

from floodmark.network.frames import LENGTH, LENGTH_BYTES, FrameReader, finish_frame
from floodmark.network.headers import REQUEST_HEADER, response_has_tags, skip_tags
from floodmark.protocol.codec import MALFORMED, decoder, encoder
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.tasks import Alarm, Signal
from floodmark.runtime.world import Address, Connector, Link, Part, Rejected

CLIENT_ID = b"floodmark"
CLOSED = "the connection was closed"
MAX_RESPONSE_BYTES = 2**31 - 1


class Unreachable(Exception):
    """No reply came. The request may or may not have been carried out."""

    def __init__(self, reason: str, *, refused: bool = False, rejected: bool = False) -> None:
        super().__init__(reason)
        self.rejected = rejected
        """A password or a certificate was not accepted."""
        self.refused = refused
        """Nothing listens at the address: proof that no process serves there now."""


@dataclass(slots=True)
class _Call:
    api: Api[Any, Any]
    version: int
    timeout: float
    result: "asyncio.Future[Any] | None"
    follow_up: Callable[[Any], Any] | None = None
    correlation_id: int = 0
    deadline: float = inf


Ask = Callable[[Api[Any, Any], Any, int], Awaitable[Any]]
"""Sends a request at a version, and returns its reply."""


class ClientConnection:
    def __init__(self, client_id: bytes) -> None:
        self._client_id = client_id
        self.calls: deque[_Call] = deque()
        self.failure: Unreachable | None = None
        self.ended = Signal()
        self.as_client: asyncio.Task[None] | None = None
        self._frames = FrameReader(MAX_RESPONSE_BYTES)
        self.receive_buffer = self._frames.space
        self._link: Link | None = None
        self._unsent: list[Part] = []
        self._correlation_id = 0
        self._login_due = inf
        self._held: list[tuple[_Call, list[Part]]] = []
        """The requests that wait while it logs in again."""
        self._now = asyncio.get_running_loop().time
        self._alarm = Alarm(self._time_out)

    async def dial(self, network: Connector, address: Address) -> None:
        try:
            await network.connect(address, self)
        except OSError as error:
            refused = isinstance(error, ConnectionRefusedError)
            self.fail(
                Unreachable(
                    error.strerror or str(error),
                    refused=refused,
                    rejected=isinstance(error, Rejected),
                )
            )

    def send(self, call: _Call, request: Any, *, is_login: bool = False) -> None:
        call.correlation_id = self._correlation_id = (self._correlation_id + 1) & 0x7FFFFFFF
        parts = request_frame(call.api, call.version, call.correlation_id, request, self._client_id)
        now = self._now()
        call.deadline = now + call.timeout
        if call.deadline < self._alarm.due:
            self._alarm.ring_by(call.deadline, now)
        if now >= self._login_due and not is_login:
            if not self._held:
                self._renewal = asyncio.get_running_loop().create_task(self._log_in_again())
            self._held.append((call, parts))
            return
        self.calls.append(call)
        if self._link is None:
            self._unsent += parts
        else:
            self._link.send(parts)

    def renew_login(self, after: float, log_in: Callable[[Ask], Awaitable[float]]) -> None:
        """Log in before the first request after that time. `log_in` returns the next such time."""
        self._login_due, self._log_in = self._now() + after, log_in

    async def _log_in_again(self) -> None:
        async def ask(api: Api[Any, Any], request: Any, version: int) -> Any:
            if self.failure is None:
                # The timeouts of the requests that wait are the limit.
                call = _Call(
                    api, version, inf, result := asyncio.get_running_loop().create_future()
                )
                self.send(call, request, is_login=True)
                if not isinstance(response := await result, Unreachable):
                    return response
            raise Unreachable(CLOSED)

        try:
            self.renew_login(await self._log_in(ask), self._log_in)
        except Unreachable as error:
            self.fail(error)
        held, self._held = self._held, []
        for call, parts in held:
            self.calls.append(call)
            cast(Link, self._link).send(parts)

    def fail(self, failure: Unreachable) -> None:
        if self.failure is not None:
            return
        self.failure = failure
        self._alarm.cancel()
        if self._link is not None:
            self._link.close()
        elif self.as_client is not None:
            self.as_client.cancel()
        self.calls.extend(call for call, _ in self._held)
        self._held.clear()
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

    def received(self, count: int) -> None:
        self._frames.filled(count)
        try:
            while self.failure is None and (frame := self._frames.peek()) is not None:
                more = self._frames.consume(frame)
                self._deliver(frame)
                if not more:
                    break
        except MALFORMED as error:
            self.fail(Unreachable(f"its reply is not in Kafka's protocol ({error})"))

    def drained(self) -> None:
        """Callers bound what they have in flight, so there is nothing to resume."""

    def disconnected(self, rejection: str | None = None) -> None:
        self.fail(Unreachable(rejection or CLOSED, rejected=bool(rejection)))

    def _deliver(self, frame: memoryview) -> None:
        call = self.calls[0]
        if LENGTH.unpack_from(frame)[0] != call.correlation_id:
            raise ValueError("wrong correlation id")
        if len(self.calls) > 1 and call.follow_up is None:
            # The next reply could overwrite the buffer before the caller has run.
            frame = memoryview(bytes(frame))
        position = 4
        if response_has_tags(call.api, call.version):
            position = skip_tags(frame, 4) if frame[4] else 5
        response = decoder(call.api, call.version, False)(frame, position)
        self.calls.popleft()
        if call.result is None or call.result.done():
            return
        try:
            request = None if call.follow_up is None else call.follow_up(response)
            if request is None or self.failure is not None:
                call.result.set_result(response)
            else:
                self.send(call, request)
        except Exception as error:
            call.result.set_exception(error)

    def _time_out(self, now: float) -> None:
        for call in (*self.calls, *(call for call, _ in self._held)):
            if call.deadline <= now:
                self.fail(Unreachable(f"no reply within {call.timeout:.3g} s"))
                return
            self._alarm.ring_by(call.deadline, now)


class Client:
    """Requests to one address, over a connection that is opened whenever there is none.

    Records in a reply are a view of the receive buffer, valid until the next request.
    """

    def __init__(self, network: Connector, address: Address, client_id: bytes = CLIENT_ID) -> None:
        self.address = address
        self._network, self._client_id = network, client_id
        self._connection: ClientConnection | None = None

    async def request(
        self,
        api: Api[Request, Response],
        request: Request,
        timeout: float,
        version: int | None = None,
        follow_up: Callable[[Response], Request | None] | None = None,
    ) -> Response:
        """Send the newest version unless told otherwise. Raise Unreachable without a reply.

        `follow_up` is given each reply the moment it is whole, and may return the next request,
        which has the same time again. Only the last reply is returned.
        """
        result = asyncio.get_running_loop().create_future()
        version = api.newest if version is None else version
        connection = self._send(_Call(api, version, timeout, result, follow_up), request)
        try:
            response = await result
        except asyncio.CancelledError:
            # The abandoned request may stay parked, and would hold up later ones.
            connection.fail(Unreachable("an earlier request was abandoned"))
            raise
        if isinstance(response, Unreachable):
            raise Unreachable(str(response), refused=response.refused, rejected=response.rejected)
        return cast(Response, response)

    def post(self, api: Api[Request, Response], request: Request, version: int) -> None:
        """Send a request whose reply is of no interest."""
        self._send(_Call(api, version, inf, None), request)

    async def wait_for_disconnection(self, timeout: float) -> None:
        if self._connection is not None and self._connection.failure is None:
            await self._connection.ended.wait(timeout)

    def close(self) -> None:
        """Fail what is in flight. A later request connects again."""
        if self._connection is not None:
            self._connection.fail(Unreachable("the connection was given up"))

    def _send(self, call: _Call, request: Any) -> ClientConnection:
        connection = self._connection
        if connection is None or connection.failure is not None:
            connection = self._connection = ClientConnection(self._client_id)
            connection.as_client = asyncio.get_running_loop().create_task(
                connection.dial(self._network, self.address)
            )
        connection.send(call, request)
        return connection


def request_frame(
    api: Api[Request, Response],
    version: int,
    correlation_id: int,
    request: Request,
    client_id: bytes = CLIENT_ID,
) -> list[Part]:
    first = bytearray(LENGTH_BYTES)
    first += REQUEST_HEADER.pack(api.key, version, correlation_id, len(client_id))
    first += client_id + b"\0" if version >= api.flexible_since else client_id
    return finish_frame(first, encoder(api, version, True)(request, first))
