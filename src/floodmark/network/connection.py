"""The serving end of a connection: requests start as they arrive and are answered in order."""

import asyncio
from collections import deque
from collections.abc import Callable
from math import inf
from typing import Any, Protocol

from floodmark.config.security import ANONYMOUS
from floodmark.config.tls import TlsConfig
from floodmark.network.fairness import FairShare
from floodmark.network.frames import READ_AHEAD, BadFrame, FrameReader
from floodmark.network.headers import REQUEST_HEADER, skip_tags
from floodmark.network.limits import BufferBudget, Limits
from floodmark.network.request_context import ReadyQueue, RequestContext
from floodmark.network.routes import Route
from floodmark.network.sasl.server import LINGER, Authenticator, SaslSession
from floodmark.protocol.codec import MALFORMED, decoder
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    alter_user_scram_credentials,
    api_versions,
    fetch,
    produce,
    sasl_handshake,
)
from floodmark.protocol.schema import Api
from floodmark.runtime.limited_log import LimitedLog
from floodmark.runtime.tasks import Alarm
from floodmark.runtime.world import FileRange, Link, Part

MAX_UNANSWERED_REQUESTS = 1024
SWEEPS_UNTIL_IDLE = 4


class Acceptor(Protocol):
    """What a connection needs of the server that accepted it."""

    listener_name: str
    limits: Limits
    tls: TlsConfig | None
    authenticator: Authenticator | None
    budget: BufferBudget
    limited_log: LimitedLog
    ready_queue: ReadyQueue
    share: FairShare
    routes: dict[int, Route]
    new_context: Callable[..., RequestContext]
    ready: bool
    holding: bool
    on_failure: Callable[[BaseException], None]

    def enter(self, connection: "Connection") -> None: ...

    def leave(self, connection: "Connection") -> None: ...


class Connection:
    def __init__(self, server: Acceptor) -> None:
        self.server = server
        self.listener_name, self.ready_queue = server.listener_name, server.ready_queue
        self.sasl: SaslSession | None = None
        """Set until a connection that must log in has done so."""
        self.principal = ""
        """Known by the first request that is served."""
        self._quiet_sweeps = self._unsent_bytes = 0
        self._frames = FrameReader(server.limits.request_bytes, self._note_buffers)
        self.receive_buffer = self._frames.space
        self._unanswered: deque[RequestContext] = deque()
        self.alarm = Alarm(self._time_out)
        self.closed = False
        self._waiting = False
        """A whole request has come that may not start yet."""
        self._reading = True
        self._scheduled = self._in_line = self._is_revoked = False
        self.is_urgent = False
        """It is a follower's, so commits wait for it and it never waits in line."""
        self._login: SaslSession | None = None
        self._login_ends = inf
        self._unmuting: asyncio.TimerHandle | None = None
        self._muted_until = 0.0
        self.on_end: dict[object, Callable[[], None]] = {}

    def connected(self, link: Link) -> None:
        self.loop = asyncio.get_running_loop()
        self._link = link
        self.host = link.peer_host()
        if (authenticator := self.server.authenticator) is not None:
            self.sasl = self._login = authenticator.open_session(self)
            self._frames.max_frame_bytes = self.server.limits.request_bytes_before_login
        self.server.enter(self)

    def log_in_again(self) -> SaslSession | None:
        """Only a login that ends can be renewed. Until it has been, nothing else is served."""
        if self._login is not None and self._login_ends != inf:
            self.sasl = self._login = self._login.authenticator.open_session(self)
        return self.sasl

    def admit(self, principal: str, lifetime: float) -> None:
        self.principal, self.sasl, self._login_ends = principal, None, self.loop.time() + lifetime
        self._frames.max_frame_bytes = self.server.limits.request_bytes

    def check_login(self) -> None:
        """Close if the password that it has used is no longer the user's."""
        if self.closed or self._login is None or not (self._is_revoked or self._login.is_outdated):
            return
        self._is_revoked = True
        if any(each.api is alter_user_scram_credentials.API for each in self._unanswered):
            # Whoever changes their own password must hear that it worked.
            self.loop.call_later(LINGER, self.check_login)
        else:
            self.refuse("its user was deleted, or has a new password")

    def mute(self, seconds: float) -> None:
        if (until := self.loop.time() + seconds) > self._muted_until and not self.closed:
            if self._unmuting is not None:
                self._unmuting.cancel()
            self._muted_until, self._unmuting = until, self.loop.call_later(seconds, self._unmute)

    def _unmute(self) -> None:
        self._unmuting = None
        self.serve()

    def give_up_buffer(self) -> None:
        self._frames.give_up_buffer()

    def _name_the_peer(self) -> None:
        tls, subject = self.server.tls, self._link.peer_name()
        if tls is None or subject is None:
            self.principal = ANONYMOUS
        elif (user := tls.user_of(subject)) is not None:
            self.principal = f"User:{user}"
        else:
            raise BadFrame(f"no rule of ssl.principal.mapping.rules takes {subject}")

    def notice(self, reason: str) -> None:
        self.server.limited_log.say(
            f"closing a connection from {self.host} to {self.listener_name}: {reason}"
        )

    def refuse(self, reason: str) -> None:
        self.notice(reason)
        self.close()

    def shrink_buffer(self) -> None:
        if not self._frames.unread:
            self._frames.shrink()

    def check_idle(self) -> None:
        is_parked = self._unanswered and self._unanswered[0].reply is None
        self._quiet_sweeps = 0 if is_parked else self._quiet_sweeps + 1
        if self._quiet_sweeps > SWEEPS_UNTIL_IDLE:
            self.close()

    def received(self, count: int) -> None:
        self._quiet_sweeps = 0
        self._frames.filled(count)
        ready_queue = self.ready_queue
        planned, ready_queue.will_run = ready_queue.will_run, True
        try:
            self.serve()
        finally:
            ready_queue.will_run = planned
        if ready_queue.requests:
            ready_queue.run()

    def drained(self) -> None:
        self._quiet_sweeps = self._unsent_bytes = 0
        self._note_buffers()
        self.serve()

    def disconnected(self, rejection: str | None = None) -> None:
        if self._in_line and self.server.tls is not None and not self.closed:
            # TLS may deliver the end of a connection together with its last requests.
            self._in_line, self.is_urgent = False, True
            self.serve()
        self._end()

    def _end(self) -> None:
        self.closed = True
        self.alarm.cancel()
        if self.sasl is not None:
            self.sasl.end()
        if self._unmuting is not None:
            self._unmuting.cancel()
        while self.on_end:
            self.on_end.popitem()[1]()
        self.server.leave(self)
        # The connection is in a cycle of references, and would keep its buffer until a collection.
        self._frames.shrink()
        while self._unanswered:
            self._unanswered.popleft().abandon()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._link.close()
            self._end()

    def fail(self, error: BaseException) -> None:
        self.close()
        self.server.on_failure(error)

    def completed(self) -> None:
        ready_queue = self.ready_queue.requests
        # One commit often completes several requests: let them share a system call.
        if ready_queue and ready_queue[0].connection is self and ready_queue[0].api is produce.API:
            if not self._scheduled:
                # The next may not complete after all.
                self._scheduled = True
                self.loop.call_soon(self.serve)
        elif self._waiting:
            self.serve()
        else:
            self._send_replies()

    def serve(self) -> None:
        """Start every request that may start, and send every reply whose turn it is."""
        self._scheduled = False
        share = self.server.share
        began = share.now()
        try:
            waiting = self._start_requests(began)
            while self._send_replies() and waiting:
                waiting = self._start_requests(began)
        except BadFrame as error:
            self.refuse(str(error))
            return
        share.spent += share.now() - began
        # A client with acks=0 may have closed already, which must not be seen before its writes.
        last = self._unanswered[-1] if self._unanswered else None
        is_behind = self._in_line or (last is not None and last.exclusive and last.reply is None)
        is_behind |= waiting and self._unmuting is not None
        self._waiting = waiting or is_behind
        reading = not is_behind and (not waiting or self._frames.unread < READ_AHEAD)
        if reading != self._reading and not self.closed:
            self._reading = reading
            self._link.set_reading(reading)

    def _time_out(self, now: float) -> None:
        for context in self._unanswered:
            if context.deadline <= now:
                context.wake(in_time=False)
            else:
                self.alarm.ring_by(context.deadline, now)

    def _send_replies(self) -> bool:
        unanswered = self._unanswered
        if not unanswered or unanswered[0].reply is None:
            return False
        parts = unanswered.popleft().reply or []
        while unanswered and unanswered[0].reply is not None:
            for part in unanswered.popleft().reply or ():
                if parts and type(parts[-1]) is bytearray and type(part) is bytearray:
                    parts[-1] += part
                else:
                    parts.append(part)
        self._link.send(parts)
        if self._link.congested:
            self._note_unsent(parts)
        return True

    def _note_unsent(self, parts: list[Part]) -> None:
        self._unsent_bytes += sum(len(each) for each in parts if not isinstance(each, FileRange))
        self._note_buffers()

    def _note_buffers(self) -> None:
        if not self.closed:
            self.server.budget.note(self, self._frames.extra_bytes + self._unsent_bytes)

    def _start_requests(self, began: float) -> bool:
        """Return True if a whole request is left waiting."""
        while not self.closed and (frame := self._frames.peek()) is not None:
            if (sasl := self.sasl) is not None and sasl.has_failed:
                return True
            if sasl is not None and sasl.takes_bare_tokens:
                self._frames.consume(frame)
                self._send_replies()
                self._link.send(sasl.step_bare(bytes(frame)))
                continue
            if len(frame) < REQUEST_HEADER.size:
                raise BadFrame("a request is shorter than its header")
            key, version, correlation_id, client_id_length = REQUEST_HEADER.unpack_from(frame)
            if sasl is not None:
                sasl.check(key)
            elif not self.principal:
                self._name_the_peer()
            elif (
                self._login_ends != inf
                and key != sasl_handshake.API.key
                and self.loop.time() > self._login_ends
            ):
                raise BadFrame("its login has ended, and it has not logged in again")
            found = self.server.routes.get(key)
            if found is None and self.server.ready:
                raise BadFrame(f"request {key} is not served here")
            if found is None and not self.server.holding:
                self.close()
            if found is None or not self._may_start(found.api) or self._must_wait_in_line(began):
                return True
            more = self._frames.consume(frame)
            self._start(found, version, correlation_id, frame, max(client_id_length, 0))
            if not more:
                break
        return False

    def _may_start(self, api: Api[Any, Any]) -> bool:
        if self._link.congested or self._is_revoked or self._unmuting:
            return False
        if not self._unanswered:
            return True
        last = self._unanswered[-1]
        # Writes overlap, which doubles the rate of small ones. Anything else sees the effects
        # of all earlier requests, as in Kafka, and so a connection holds one fetch's data at most.
        if api is produce.API and (last.api is produce.API or last.api is fetch.API):
            return not last.exclusive and len(self._unanswered) < MAX_UNANSWERED_REQUESTS
        if last.on_followed is not None:
            last.on_followed()
        return False

    def _must_wait_in_line(self, began: float) -> bool:
        share = self.server.share
        if not (self._in_line or self.is_urgent) and share.is_used_up(began):
            self._in_line = True
            share.wait_in_line(self._leave_line)
        return self._in_line

    def _leave_line(self) -> None:
        self._in_line = False
        self.serve()

    def _start(
        self, found: Route, version: int, correlation_id: int, frame: memoryview, skipped: int
    ) -> None:
        api = found.api
        if not api.oldest <= version <= api.newest:
            if api is not api_versions.API:
                raise BadFrame(f"{api.name} version {version} is not supported")
            context = RequestContext(self, api, 0, correlation_id)
            context.answer(_ask_for_an_older_version())
            self._unanswered.append(context)
            return
        flexible = version >= api.flexible_since
        try:
            position = REQUEST_HEADER.size + skipped
            if flexible:
                position = skip_tags(frame, position) if frame[position] else position + 1
            request = decoder(api, version, True)(frame, position)
        except MALFORMED as error:
            raise BadFrame(f"malformed {api.name} v{version} request: {error}") from error
        context = self.server.new_context(self, api, version, correlation_id)
        if context.is_metered or not (api is produce.API or (self.is_urgent and api is fetch.API)):
            context.client_id = str(frame[REQUEST_HEADER.size :][:skipped], "utf-8", "ignore")
            context.meter(request, len(frame))
        self._unanswered.append(context)
        context.run(found.handler(request, context))


def _ask_for_an_older_version() -> api_versions.ApiVersionsResponse:
    api = api_versions.API
    own = api_versions.ApiVersion(api_key=api.key, min_version=api.oldest, max_version=api.newest)
    return api_versions.ApiVersionsResponse(
        error_code=ErrorCode.UNSUPPORTED_VERSION, api_keys=[own]
    )
