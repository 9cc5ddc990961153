"""Real TCP connections, which receive into the caller's buffer and send files with sendfile."""

import asyncio
import errno
import os
import socket
from collections import deque
from collections.abc import Callable, Sequence
from typing import cast

from floodmark.runtime.real.disk import RealFile
from floodmark.runtime.world import Address, Endpoints, FileRange, Listener, Part, Receiver, Tls

WAKE_UP_BYTES = 4096
DOWNLOAD_TIMEOUT = 10.0
MAX_DOWNLOAD_BYTES = 1024 * 1024


class SocketLink(asyncio.BufferedProtocol):
    def __init__(self, receiver: Receiver) -> None:
        self.congested = False
        self._receiver = receiver
        self._queue: deque[Part] = deque()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # With no allowance, "not paused" means that the transport holds nothing, and only then
        # may sendfile write to the socket behind its back.
        self._transport.set_write_buffer_limits(high=0)
        self._socket: int = transport.get_extra_info("socket").fileno()
        self._receiver.connected(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._receiver.receive_buffer()

    def buffer_updated(self, nbytes: int) -> None:
        self._receiver.received(nbytes)

    def connection_lost(self, exc: Exception | None) -> None:
        self._queue.clear()
        self._receiver.disconnected()

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self.send(())
        if not self.congested:
            self._receiver.drained()

    def peer_host(self) -> str:
        return str((self._transport.get_extra_info("peername") or [""])[0])

    def peer_name(self) -> None:
        return None

    def set_reading(self, reading: bool) -> None:
        if self._transport.is_closing():
            return
        if reading:
            self._transport.resume_reading()
        else:
            self._transport.pause_reading()

    def close(self) -> None:
        self._transport.abort()

    def send(self, parts: Sequence[Part]) -> None:
        queue, transport = self._queue, self._transport
        if len(parts) == 1 and not self.congested and type(only := parts[0]) is bytearray:
            if not transport.is_closing():
                transport.write(only)
            return
        queue.extend(parts)
        while queue and not self.congested and not transport.is_closing():
            part = queue.popleft()
            if not isinstance(part, FileRange):
                transport.write(part)
            elif part.stale or not self._send_range(part):
                transport.abort()

    def _send_range(self, part: FileRange) -> bool:
        file = cast(RealFile, part.file)
        try:
            sent = os.sendfile(self._socket, file.descriptor(), part.position, part.length)
        except BlockingIOError:
            sent = 0
        except OSError:
            return False
        if sent == part.length:
            return True

        # The loop reports a writable socket only to a transport that holds bytes, so give it a few.
        few = file.read(part.position + sent, min(WAKE_UP_BYTES, part.length - sent))
        sent += len(few)
        if sent < part.length:
            self._queue.appendleft(FileRange(file, part.position + sent, part.length - sent))
        self._transport.write(few)
        return bool(few)


class RealNetwork:
    async def listen(self, address: Address, accept: Callable[[], Receiver]) -> Listener:
        # An event loop would keep [::] to IPv6. Without a host, it listens on both families.
        host = None if address.host in ("", "::", "0:0:0:0:0:0:0:0") else address.host
        try:
            return await asyncio.get_running_loop().create_server(
                lambda: SocketLink(accept()), host, address.port, backlog=1024
            )
        except OSError as error:
            if isinstance(error, socket.gaierror) or error.errno is None:
                raise
            raise OSError(error.errno, os.strerror(error.errno)) from error

    async def connect(self, address: Address, receiver: Receiver) -> None:
        loop = asyncio.get_running_loop()
        # One address at a time: the loop would merge several failures into one without a type,
        # and a refusal must be told from silence.
        failure: OSError = ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        for host in await _resolve(address):
            try:
                await loop.create_connection(lambda: SocketLink(receiver), host, address.port)
            except ConnectionRefusedError:
                continue
            except OSError as error:
                # A name such as localhost may include an address family that is switched off.
                if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT) or ":" not in host:
                    failure = error
                continue
            return
        raise failure

    def secured(self, tls: Tls) -> Endpoints:
        # Imported here, so that a node without TLS starts sooner and stays smaller.
        from floodmark.runtime.real.tls import TlsNetwork

        return TlsNetwork(self, tls)

    def host_name(self) -> str:
        return socket.getfqdn()

    async def download(self, url: str) -> bytes:
        return await asyncio.to_thread(_download, url)


def _download(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT) as reply:
            return bytes(reply.read(MAX_DOWNLOAD_BYTES))
    except HTTPException as error:
        raise OSError(str(error)) from error


async def _resolve(address: Address) -> list[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(*address, type=socket.SOCK_STREAM)
    except UnicodeError as error:
        raise OSError(errno.EINVAL, "not a host name") from error
    return [str(socket_address[0]) for *_, socket_address in found]
