"""One request on the serving side, whose handler is stepped by hand."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from math import inf
from types import coroutine
from typing import Any, Protocol

from floodmark.network.frames import finish_frame
from floodmark.network.headers import RESPONSE_START, response_has_tags
from floodmark.protocol.codec import encoder
from floodmark.protocol.schema import Api, Message
from floodmark.runtime.tasks import Alarm, Signal
from floodmark.runtime.world import Part

_PAUSED = object()
MAX_RESUMED_AT_ONCE = 200


class CloseConnection(Exception):
    """Raised by a handler that has no other way to tell the client."""


class ReadyQueue:
    """The paused requests that may go on.

    Those that a request woke run as soon as it has been dealt with, not a loop turn later.
    """

    __slots__ = ("requests", "will_run")

    def __init__(self) -> None:
        self.requests: deque[RequestContext] = deque()
        self.will_run = False

    def run(self) -> None:
        self.will_run = True
        for _ in range(MAX_RESUMED_AT_ONCE):
            if not self.requests:
                self.will_run = False
                return
            self.requests.popleft().resume()
        asyncio.get_running_loop().call_soon(self.run)


class ServingConnection(Protocol):
    """What a request needs of the connection that it came on."""

    listener_name: str
    host: str
    principal: str
    closed: bool
    is_urgent: bool
    loop: asyncio.AbstractEventLoop
    alarm: Alarm
    ready_queue: ReadyQueue
    on_end: dict[object, Callable[[], None]]

    def mute(self, seconds: float) -> None:
        """Start no request for that long."""

    def give_up_buffer(self) -> None:
        """Receive into a new buffer, so that the frames read so far stay as they are."""

    def completed(self) -> None:
        """One of its requests has a reply now."""

    def close(self) -> None: ...

    def fail(self, error: BaseException) -> None:
        """Close, since a handler has raised this."""


class RequestContext:
    """One request, from its arrival until its reply is sent."""

    client_id = ""
    """Not read for Produce and a follower's Fetch, unless the request is metered."""
    is_metered = False
    exclusive = False
    """Set by a write that has to wait before it appends, so that no later one overtakes it."""
    on_followed: Callable[[], None] | None = None
    """Called when a later request on the connection has to wait for this one."""
    hides: Callable[[str | bytes], bool] | None = None
    """Tells the topics that a fetch may not read, those of its session included."""
    reply: list[Part] | None = None
    deadline = inf
    """Finite while it is paused."""
    _awaited: "asyncio.Future[Any] | None" = None
    _in_time = True

    def __init__(
        self, connection: ServingConnection, api: Api[Any, Any], version: int, correlation_id: int
    ) -> None:
        self.api = api
        self.version = version
        self.connection = connection
        self._correlation_id = correlation_id

    @property
    def listener_name(self) -> str:
        return self.connection.listener_name

    @property
    def client_host(self) -> str:
        return self.connection.host

    def meter(self, request: Any, size: int) -> None:
        """Called before the handler, once `client_id` is known."""

    def keep_frame(self) -> None:
        """For a write that waits before it has stored all its batches, which lie in the frame."""
        if not self.exclusive:
            self.exclusive = True
            self.connection.give_up_buffer()

    @coroutine
    def pause(self, signal: Signal, timeout: float) -> Generator[Any, None, bool]:
        """As `signal.wait`, for its only waiter, without the cost of a Future and a timer."""
        connection = self.connection
        if connection.closed:
            raise CloseConnection
        now = connection.loop.time()
        self.deadline = now + timeout
        if self.deadline < connection.alarm.due:
            connection.alarm.ring_by(self.deadline, now)
        signal.listener = self.wake
        yield _PAUSED
        if connection.closed:
            raise CloseConnection
        return self._in_time

    def wake(self, in_time: bool = True) -> None:
        if self.deadline != inf:
            self.deadline, self._in_time = inf, in_time
            ready_queue = self.connection.ready_queue
            ready_queue.requests.append(self)
            if not ready_queue.will_run:
                ready_queue.will_run = True
                self.connection.loop.call_soon(ready_queue.run)

    def run(self, work: Coroutine[Any, Any, Message | None]) -> None:
        self._work = work
        self._step()

    def resume(self, _: object = None) -> None:
        self._step()
        if self.reply is not None:
            self.connection.completed()

    def abandon(self) -> None:
        self.wake()
        if self._awaited is not None:
            self._awaited.cancel()

    def answer(self, response: Message) -> None:
        first = bytearray(RESPONSE_START.pack(self._correlation_id))
        if response_has_tags(self.api, self.version):
            first.append(0)
        encode = encoder(self.api, self.version, False)
        self.reply = finish_frame(first, encode(response, first))

    def _step(self) -> None:
        try:
            try:
                awaited = self._work.send(None)
            except StopIteration as stop:
                if stop.value is None:
                    self.reply = []
                else:
                    self.answer(stop.value)
                return
        except (asyncio.CancelledError, CloseConnection):
            self.connection.close()
        except Exception as error:
            self.connection.fail(error)
        else:
            if awaited is None:
                self.connection.loop.call_soon(self.resume)
            elif awaited is not _PAUSED:
                self._awaited = awaited
                awaited.add_done_callback(self.resume)
