"""A listener's side of the exchange. Until it has succeeded, nothing else is served."""

import asyncio
import hmac
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from floodmark.config.sasl import PLAIN
from floodmark.network.exchange import CloseConnection, Exchange
from floodmark.network.frames import LENGTH, BadFrame
from floodmark.network.routes import Route, route
from floodmark.network.sasl.scram import ScramServer, credential_from, salted
from floodmark.protocol.credentials import ITERATIONS, Credential
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import api_versions, sasl_authenticate, sasl_handshake
from floodmark.runtime.world import Random

if TYPE_CHECKING:
    from floodmark.network.connection import Connection

LOGIN_TIMEOUT = 10.0
LINGER = 0.1
"""Between a refusal and hanging up, so that the client reads why."""


class _PlainServer:
    def __init__(self, passwords: Mapping[str, str]) -> None:
        self.user = ""
        self.succeeded = False
        self._passwords = passwords

    def step(self, token: bytes) -> bytes:
        acting_as, name, password = token.split(b"\0")
        self.user = name.decode()
        known = self._passwords.get(self.user, "").encode(errors="surrogateescape")
        if not (hmac.compare_digest(password, known) and known and acting_as in (b"", name)):
            raise ValueError
        self.succeeded = True
        return b""


class Authenticator:
    """The users of one listener. Those of the node's file come before those of the metadata."""

    def __init__(
        self,
        passwords: Mapping[str, Mapping[str, str]],
        stored: Callable[[str, str], Credential | None],
        random: Random,
        failure_delay: float,
    ) -> None:
        self.passwords, self.failure_delay = passwords, failure_delay
        self._stored, self._random = stored, random
        self._derived: dict[tuple[str, str], Credential] = {}

    def routes(self) -> list[Route]:
        return [route(sasl_handshake.API, _handshake), route(sasl_authenticate.API, _authenticate)]

    def begin(self, mechanism: str) -> _PlainServer | ScramServer:
        if mechanism == PLAIN:
            return _PlainServer(self.passwords[PLAIN])
        nonce = self._random.randbytes(18).hex()
        return ScramServer(mechanism, lambda user: self._credential(mechanism, user), nonce)

    def _credential(self, mechanism: str, user: str) -> Credential | None:
        if (password := self.passwords[mechanism].get(user)) is None:
            return self._stored(user, mechanism)
        if (mechanism, user) not in self._derived:
            salt = self._random.randbytes(24)
            secret = salted(mechanism, password, salt, ITERATIONS.start)
            self._derived[mechanism, user] = credential_from(
                mechanism, secret, salt, ITERATIONS.start
            )
        return self._derived[mechanism, user]


class Gate:
    """One connection's way in."""

    def __init__(self, authenticator: Authenticator, connection: "Connection") -> None:
        self.authenticator = authenticator
        self.mechanism: _PlainServer | ScramServer | None = None
        self.takes_bare_tokens = False
        """After a handshake of version 0, tokens come without Kafka's headers."""
        self._connection = connection
        self.is_shut = False
        """It has failed, and is about to be closed."""
        self.timer = connection.loop.call_later(
            LOGIN_TIMEOUT, connection.refuse, "it did not log in in time"
        )

    def check(self, key: int) -> None:
        before = key in (api_versions.API.key, sasl_handshake.API.key)
        if not (key == sasl_authenticate.API.key if self.mechanism else before):
            raise BadFrame(f"request {key} came before authentication")

    def step(self, token: bytes) -> bytes | None:
        """Return the reply, or None after a failure."""
        assert self.mechanism is not None
        try:
            reply = self.mechanism.step(token)
        except ValueError:
            self.shut(
                f"authentication as {self.mechanism.user!r} failed",
                self.authenticator.failure_delay,
            )
            return None
        if self.mechanism.succeeded:
            self.timer.cancel()
            self._connection.admit(f"User:{self.mechanism.user}")
        return reply

    def step_bare(self, token: bytes) -> list[bytes]:
        reply = self.step(token)
        return [] if reply is None else [LENGTH.pack(len(reply)) + reply]

    def shut(self, reason: str, delay: float = 0.0) -> None:
        self.is_shut = True
        self._connection.notice(reason)
        self.timer.cancel()
        self.timer = self._connection.loop.call_later(delay + LINGER, self._connection.close)


async def _handshake(
    request: sasl_handshake.SaslHandshakeRequest, exchange: Exchange
) -> sasl_handshake.SaslHandshakeResponse:
    if (gate := exchange.connection.gate) is None:
        return sasl_handshake.SaslHandshakeResponse(error_code=ErrorCode.ILLEGAL_SASL_STATE)
    response = sasl_handshake.SaslHandshakeResponse(mechanisms=list(gate.authenticator.passwords))
    if request.mechanism in response.mechanisms:
        gate.mechanism = gate.authenticator.begin(request.mechanism)
        gate.takes_bare_tokens = exchange.version == 0
    else:
        response.error_code = ErrorCode.UNSUPPORTED_SASL_MECHANISM
        gate.shut("it asked for a SASL mechanism that is not enabled")
    return response


async def _authenticate(
    request: sasl_authenticate.SaslAuthenticateRequest, exchange: Exchange
) -> sasl_authenticate.SaslAuthenticateResponse:
    response = sasl_authenticate.SaslAuthenticateResponse
    if (gate := exchange.connection.gate) is None:
        return response(
            error_code=ErrorCode.ILLEGAL_SASL_STATE, error_message="Already authenticated."
        )
    if (reply := gate.step(request.auth_bytes)) is not None:
        return response(auth_bytes=reply, error_message=None)
    await asyncio.sleep(gate.authenticator.failure_delay)
    if not exchange.connection.server.ready:
        # It may only have yet to learn of the user, and a client gives up for good on the error.
        raise CloseConnection
    message = "Authentication failed: the user name or password is wrong."
    return response(error_code=ErrorCode.SASL_AUTHENTICATION_FAILED, error_message=message)
