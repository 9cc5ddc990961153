"""A listener's side of the exchange. Until it has succeeded, nothing else is served."""

import asyncio
from collections.abc import Callable
from functools import partial
from math import inf
from typing import Protocol, cast

from floodmark.config.oauth import OAUTHBEARER
from floodmark.config.sasl import PLAIN
from floodmark.config.security import ListenerSecurity
from floodmark.network.frames import LENGTH, BadFrame
from floodmark.network.request_context import CloseConnection, RequestContext, ServingConnection
from floodmark.network.routes import Route, route
from floodmark.network.sasl.mechanism import Mechanism, NotYet, PlainServer
from floodmark.network.sasl.scram import ScramServer, credential_from, salted
from floodmark.protocol.credentials import ITERATIONS, Credential
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import api_versions, sasl_authenticate, sasl_handshake
from floodmark.runtime.world import Random

LOGIN_TIMEOUT = 10.0
MAX_LIFETIME = 365 * 86_400
LINGER = 0.1
"""Between a refusal and hanging up, so that the client reads why."""


class _Connection(ServingConnection, Protocol):
    def admit(self, principal: str, lifetime: float) -> None: ...

    def log_in_again(self) -> "SaslSession | None": ...

    def notice(self, reason: str) -> None: ...

    def refuse(self, reason: str) -> None: ...


class Authenticator:
    """The users of one listener. Those of the node's file come before those of the metadata."""

    def __init__(
        self,
        security: ListenerSecurity,
        stored: Callable[[str, str], Credential | None],
        random: Random,
        failure_delay: float,
        with_token: Callable[[], Mechanism] | None,
    ) -> None:
        self.passwords, self.failure_delay = security.passwords, failure_delay
        self.max_session_ms, self._with_token = security.max_session_ms, with_token
        self._stored, self._random = stored, random
        self._derived: dict[tuple[str, str], Credential] = {}
        self.sessions: dict[ServingConnection, SaslSession] = {}
        """Of the connections that have yet to log in."""

    def routes(self, is_ready: Callable[[], bool]) -> list[Route]:
        """`is_ready` tells whether the node has caught up with the metadata, and so its users."""
        return [
            route(sasl_handshake.API, partial(_handshake, self)),
            route(sasl_authenticate.API, partial(_authenticate, self, is_ready)),
        ]

    def open_session(self, connection: _Connection) -> "SaslSession":
        self.sessions[connection] = SaslSession(self, connection)
        return self.sessions[connection]

    def begin(self, mechanism: str, session: "SaslSession") -> Mechanism:
        if mechanism == OAUTHBEARER and self._with_token is not None:
            return self._with_token()
        if mechanism == PLAIN:
            return PlainServer(self.passwords[PLAIN])

        def look_up(user: str) -> Credential | None:
            credential = self.credential(mechanism, user)
            session.looked_up = mechanism, user, credential
            return credential

        return ScramServer(mechanism, look_up, self._random.randbytes(18).hex())

    def credential(self, mechanism: str, user: str) -> Credential | None:
        if (password := self.passwords[mechanism].get(user)) is None:
            return self._stored(user, mechanism)
        if (mechanism, user) not in self._derived:
            salt = self._random.randbytes(24)
            secret = salted(mechanism, password, salt, ITERATIONS.start)
            self._derived[mechanism, user] = credential_from(
                mechanism, secret, salt, ITERATIONS.start
            )
        return self._derived[mechanism, user]


class SaslSession:
    """One connection's login, from its first request until it is admitted or closed."""

    def __init__(self, authenticator: Authenticator, connection: _Connection) -> None:
        self.authenticator = authenticator
        self.mechanism: Mechanism | None = None
        self.mechanism_name = ""
        self.lifetime = inf
        """Once it has succeeded: the seconds until the client must have logged in again."""
        self.takes_bare_tokens = False
        """After a handshake of version 0, tokens come without Kafka's headers."""
        self.looked_up: tuple[str, str, Credential | None] | None = None
        self._connection = connection
        self.has_failed = False
        """It has failed, and is about to be closed."""
        self.timer = connection.loop.call_later(
            LOGIN_TIMEOUT, connection.refuse, "it did not log in in time"
        )

    @property
    def is_outdated(self) -> bool:
        if self.looked_up is None:
            return False
        mechanism, user, credential = self.looked_up
        return credential not in (None, self.authenticator.credential(mechanism, user))

    def check(self, key: int) -> None:
        before = key in (api_versions.API.key, sasl_handshake.API.key)
        if not (key == sasl_authenticate.API.key if self.mechanism else before):
            raise BadFrame(f"request {key} came before authentication")

    def step(self, token: bytes) -> bytes | None:
        """Return the reply, or None after a failure."""
        assert self.mechanism is not None
        try:
            reply = self.mechanism.step(token)
            principal = f"User:{self.mechanism.user}"
            if self.mechanism.succeeded and self._connection.principal not in ("", principal):
                self.mechanism.reason = "a connection cannot change its user"
                raise ValueError
        except NotYet:
            self._connection.refuse("its token's key has yet to be fetched")
            return None
        except ValueError:
            self.fail(
                self.mechanism.reason or f"authentication as {self.mechanism.user!r} failed",
                self.authenticator.failure_delay,
            )
            return None
        if self.mechanism.succeeded:
            self.end()
            longest = self.authenticator.max_session_ms[self.mechanism_name] / 1000 or inf
            self.lifetime = min(longest, self.mechanism.lifetime)
            self._connection.admit(principal, self.lifetime)
        return reply

    def step_bare(self, token: bytes) -> list[bytes]:
        reply = self.step(token)
        return [] if reply is None else [LENGTH.pack(len(reply)) + reply]

    def end(self) -> None:
        self.timer.cancel()
        self.authenticator.sessions.pop(self._connection, None)

    def fail(self, reason: str, delay: float = 0.0) -> None:
        self.has_failed = True
        self._connection.notice(reason)
        self.timer.cancel()
        self.timer = self._connection.loop.call_later(delay + LINGER, self._connection.close)


async def _handshake(
    authenticator: Authenticator,
    request: sasl_handshake.SaslHandshakeRequest,
    context: RequestContext,
) -> sasl_handshake.SaslHandshakeResponse:
    sasl = authenticator.sessions.get(context.connection)
    if sasl is None and context.version:
        sasl = cast(_Connection, context.connection).log_in_again()
    if sasl is None:
        return sasl_handshake.SaslHandshakeResponse(error_code=ErrorCode.ILLEGAL_SASL_STATE)
    response = sasl_handshake.SaslHandshakeResponse(mechanisms=list(authenticator.passwords))
    if request.mechanism in response.mechanisms:
        sasl.mechanism = authenticator.begin(request.mechanism, sasl)
        sasl.mechanism_name = request.mechanism
        sasl.takes_bare_tokens = context.version == 0
    else:
        response.error_code = ErrorCode.UNSUPPORTED_SASL_MECHANISM
        sasl.fail("it asked for a SASL mechanism that is not enabled")
    return response


async def _authenticate(
    authenticator: Authenticator,
    is_ready: Callable[[], bool],
    request: sasl_authenticate.SaslAuthenticateRequest,
    context: RequestContext,
) -> sasl_authenticate.SaslAuthenticateResponse:
    response = sasl_authenticate.SaslAuthenticateResponse
    if (sasl := authenticator.sessions.get(context.connection)) is None:
        return response(
            error_code=ErrorCode.ILLEGAL_SASL_STATE, error_message="Already authenticated."
        )
    if (reply := sasl.step(request.auth_bytes)) is not None:
        lifetime_ms = (
            0 if sasl.lifetime == inf else max(round(min(sasl.lifetime, MAX_LIFETIME) * 1000), 1)
        )
        return response(auth_bytes=reply, error_message=None, session_lifetime_ms=lifetime_ms)
    await asyncio.sleep(authenticator.failure_delay)
    if not is_ready():
        # It may only have yet to learn of the user, and a client gives up for good on the error.
        raise CloseConnection
    reason = (sasl.mechanism and sasl.mechanism.reason) or "the user name or password is wrong"
    message = f"Authentication failed: {reason}."
    return response(error_code=ErrorCode.SASL_AUTHENTICATION_FAILED, error_message=message)
