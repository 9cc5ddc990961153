"""Connections that have logged in before anyone else gets to use them."""

import errno
import hmac
from math import inf

from floodmark.config.client import ClientSecurity
from floodmark.config.sasl import PLAIN, Login
from floodmark.network.client import CLOSED, Ask, Client, ClientConnection, Unreachable
from floodmark.network.sasl.scram import ScramClient
from floodmark.protocol.errors import error_name
from floodmark.protocol.messages import sasl_authenticate, sasl_handshake
from floodmark.runtime.limited_log import LimitedLog
from floodmark.runtime.world import Address, Connector, Link, Network, Random, Receiver, Rejected

STEP_TIMEOUT = 10.0
VERSION = 1
RENEWAL_POINT = 0.8
"""The share of a login's lifetime after which it is renewed."""


def secure_connector(network: Network, security: ClientSecurity, random: Random) -> Connector:
    connector = network if security.tls is None else network.secured(security.tls)
    return (
        connector if security.login is None else _SaslConnector(connector, security.login, random)
    )


class _SaslConnector:
    def __init__(self, connector: Connector, login: Login, random: Random) -> None:
        self._connector, self._login, self._random = connector, login, random
        self._notices = LimitedLog(__name__)

    async def connect(self, address: Address, receiver: Receiver) -> None:
        relay = _Relay(self._connector)
        client = Client(relay, address)
        try:
            renewal = await self._log_in(
                lambda api, request, version: client.request(api, request, STEP_TIMEOUT, version)
            )
            if isinstance(receiver, ClientConnection):
                receiver.renew_login(renewal, self._log_in)
            relay.hand_over(receiver)
        except Unreachable as error:
            if error.rejected:
                self._notices.say(f"cannot log in at {address}: {error}")
                raise Rejected(errno.EACCES, str(error)) from None
            code = errno.ECONNREFUSED if error.refused else errno.ECONNRESET
            raise OSError(code, str(error)) from None
        finally:
            if not relay.is_handed_over:
                client.close()

    async def _log_in(self, ask: Ask) -> float:
        """Return the seconds after which to log in again."""
        login, renewal = self._login, inf

        def rejection(reason: str) -> Unreachable:
            return Unreachable(f"authentication as {login.user} failed: {reason}", rejected=True)

        async def exchange(token: bytes) -> bytes:
            nonlocal renewal
            request = sasl_authenticate.SaslAuthenticateRequest(auth_bytes=token)
            reply = await ask(sasl_authenticate.API, request, VERSION)
            if reply.error_code:
                raise rejection(
                    f"the user name or password is wrong ({error_name(reply.error_code)})"
                )
            renewal = RENEWAL_POINT * reply.session_lifetime_ms / 1000 or inf
            return bytes(reply.auth_bytes)

        request = sasl_handshake.SaslHandshakeRequest(mechanism=login.mechanism)
        offer = await ask(sasl_handshake.API, request, VERSION)
        if offer.error_code:
            raise rejection(
                f"it offers {', '.join(offer.mechanisms) or 'no SASL'}, not {login.mechanism}"
            )
        if login.mechanism == PLAIN:
            await exchange(f"\0{login.user}\0{login.password}".encode(errors="surrogateescape"))
            return renewal
        scram = ScramClient(login, self._random.randbytes(18).hex())
        try:
            proof, expected = scram.answer(await exchange(scram.first()))
        except ValueError:
            raise rejection("the server's challenge is not valid") from None
        if not hmac.compare_digest(await exchange(proof), expected):
            raise rejection("the server does not know the password")
        return renewal


class _Relay:
    """Passes one connection's events to its present owner."""

    receiver: Receiver

    def __init__(self, connector: Connector) -> None:
        self._has_dialled = self.is_handed_over = False
        self._connector = connector
        self._link: Link | None = None

    async def connect(self, address: Address, receiver: Receiver) -> None:
        if self._has_dialled:
            raise OSError(errno.ECONNRESET, CLOSED)
        self.receiver, self._has_dialled = receiver, True
        await self._connector.connect(address, self)

    def hand_over(self, receiver: Receiver) -> None:
        if self._link is None:
            raise Unreachable(CLOSED)
        self.receiver, self.is_handed_over = receiver, True
        receiver.connected(self._link)

    def connected(self, link: Link) -> None:
        self._link = link
        self.receiver.connected(link)

    def receive_buffer(self) -> memoryview:
        return self.receiver.receive_buffer()

    def received(self, count: int) -> None:
        self.receiver.received(count)

    def drained(self) -> None:
        self.receiver.drained()

    def disconnected(self, rejection: str | None = None) -> None:
        self._link = None
        self.receiver.disconnected(rejection)
