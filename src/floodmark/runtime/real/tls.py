"""TLS as a layer between a link and its receiver.

The event loop's own TLS would hide a connection from the limits until its handshake is done, would
buffer a whole file range, and would hang up without telling the other end why.
"""

import asyncio
import errno
import ssl
from collections import deque
from collections.abc import Callable, Sequence

from floodmark.runtime.limited_log import LimitedLog
from floodmark.runtime.real.keystores import Contexts
from floodmark.runtime.real.subjects import subject_of
from floodmark.runtime.world import (
    Address,
    Endpoints,
    FileRange,
    Link,
    Listener,
    Part,
    Receiver,
    Rejected,
    Tls,
)

HANDSHAKE_TIMEOUT = 10.0
PIECE_BYTES = 64 * 1024
LINGER = 0.1
"""To close at once, with bytes unread, would reset the connection before our alert is read."""


class TlsNetwork:
    def __init__(self, network: Endpoints, tls: Tls) -> None:
        self._network, self._tls = network, tls
        self._client_contexts = Contexts(tls, serving=False)
        self.scratch = memoryview(bytearray(PIECE_BYTES))
        self.limited_log = LimitedLog(__name__)

    async def listen(self, address: Address, accept: Callable[[], Receiver]) -> Listener:
        contexts = Contexts(self._tls, serving=True)
        return await self._network.listen(
            address, lambda: _TlsLink(self, contexts.current(), accept(), None)
        )

    async def connect(self, address: Address, receiver: Receiver) -> None:
        link = _TlsLink(self, self._client_contexts.current(), receiver, address.host)
        try:
            await self._network.connect(address, link)
            if failure := await link.shaken:
                raise failure
        except asyncio.CancelledError:
            link.close()
            raise


class _TlsLink:
    """A receiver to the socket, and a link to the node."""

    def __init__(
        self, network: TlsNetwork, context: ssl.SSLContext, receiver: Receiver, host: str | None
    ) -> None:
        self.congested = False
        self._loop = asyncio.get_running_loop()
        self.shaken: asyncio.Future[OSError | None] = self._loop.create_future()
        self._network, self._receiver = network, receiver
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, host is None, host or None)
        self._queue: deque[Part] = deque()
        self._link: Link | None = None
        self._rejection: str | None = None
        self._reading, self._closed, self._introduced = True, False, False

    def connected(self, link: Link) -> None:
        self._link = link
        self._deadline = self._loop.call_later(HANDSHAKE_TIMEOUT, self.close)
        if self._closed:
            link.close()
        elif self._tls.server_side:
            self._introduce()
        self._advance()

    def receive_buffer(self) -> memoryview:
        return self._network.scratch

    def received(self, count: int) -> None:
        if not self._closed:
            self._incoming.write(self._network.scratch[:count])
            self._advance()

    def drained(self) -> None:
        self.send(())
        if not self.congested:
            self._receiver.drained()

    def disconnected(self, rejection: str | None = None) -> None:
        self._closed = True
        self._deadline.cancel()
        self._queue.clear()
        if not self.shaken.done():
            hung_up = OSError(errno.ECONNRESET, "the TLS handshake was cut off: does it speak TLS?")
            self.shaken.set_result(
                Rejected(errno.EPROTO, self._rejection) if self._rejection else hung_up
            )
        if self._introduced:
            self._receiver.disconnected(self._rejection)

    def peer_host(self) -> str:
        return self._link.peer_host() if self._link else ""

    def peer_name(self) -> str | None:
        certificate = self._tls.getpeercert(binary_form=True)
        return subject_of(certificate) if certificate else None

    def send(self, parts: Sequence[Part]) -> None:
        assert self._link is not None
        self._queue.extend(parts)
        while self._queue and not self._link.congested and not self._closed:
            while self._queue and self._outgoing.pending < PIECE_BYTES and not self._closed:
                self._encrypt_a_piece()
            self._flush()
        self.congested = self._link.congested

    def set_reading(self, reading: bool) -> None:
        assert self._link is not None
        self._reading = reading
        self._link.set_reading(reading)
        if reading:
            self._loop.call_soon(self._advance)

    def close(self) -> None:
        self._closed = True
        if self._link is not None:
            self._link.close()

    def _introduce(self) -> None:
        if not self._introduced:
            self._introduced = True
            self._receiver.connected(self)

    def _advance(self) -> None:
        try:
            if not self.shaken.done() and not self._closed:
                self._tls.do_handshake()
                self._deadline.cancel()
                self.shaken.set_result(None)
                self._introduce()
            while self._reading and not self._closed and self._decrypt():
                pass
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLError as error:
            reason = getattr(error, "verify_message", None) or error.reason or "an unknown error"
            self._rejection = f"TLS failed: {reason.lower().replace('_', ' ')}"
            self._network.limited_log.say(f"with {self.peer_host()}, {self._rejection}")
            self._closed = True
            self._loop.call_later(LINGER, self.close)
        self._flush()

    def _decrypt(self) -> bool:
        space, filled = self._receiver.receive_buffer(), 0
        while filled < len(space) and (self._incoming.pending or self._tls.pending()):
            try:
                count: int = self._tls.read(len(space) - filled, space[filled:])  # type: ignore[assignment]
            except ssl.SSLWantReadError:
                break
            if not count:
                self._loop.call_soon(self.close)
                break
            filled += count
        if filled:
            self._receiver.received(filled)
        return filled == len(space)

    def _encrypt_a_piece(self) -> None:
        part = self._queue.popleft()
        piece: bytes | memoryview
        rest: Part
        if isinstance(part, FileRange):
            piece = (
                b"" if part.stale else part.file.read(part.position, min(part.length, PIECE_BYTES))
            )
            if not piece and part.length:
                return self.close()
            rest = FileRange(part.file, part.position + len(piece), part.length - len(piece))
        else:
            piece, rest = memoryview(part)[:PIECE_BYTES], memoryview(part)[PIECE_BYTES:]
        if len(rest):
            self._queue.appendleft(rest)
        try:
            self._tls.write(piece)
        except ssl.SSLError:
            self.close()
        return None

    def _flush(self) -> None:
        if self._outgoing.pending and self._link is not None:
            self._link.send([self._outgoing.read()])
            self.congested = self._link.congested
