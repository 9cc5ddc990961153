"""A small HTTP server on threads of its own, for a node's metrics.

A node must start at once and stay small, so it loads no web framework.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import NamedTuple

from floodmark.errors import FloodmarkError
from floodmark.runtime.world import Address

SLOW_CLIENT_TIMEOUT = 10.0
MAX_CONNECTIONS = 64
STOP_CHECK_INTERVAL = 0.1


class WebReply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


def plain(status: HTTPStatus, text: str) -> WebReply:
    return WebReply(text.encode(errors="replace") + b"\n", status=status)


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"
    timeout = SLOW_CLIENT_TIMEOUT

    def handle(self) -> None:
        if self.server.places.acquire(blocking=False):
            try:
                with suppress(ConnectionError):
                    super().handle()
            finally:
                self.server.places.release()

    def do_GET(self) -> None:
        reply = self.server.answer(self.path.partition("?")[0])
        self.send_response(reply.status)
        self.send_header("Content-Type", reply.content_type)
        self.send_header("Content-Length", str(len(reply.body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_: object) -> None:
        """A line for each poll would drown all others."""


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, address: Address, answer: Callable[[str], WebReply]) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self.answer = answer
        self.places = threading.Semaphore(MAX_CONNECTIONS)
        super().__init__(address, _Handler)


@contextmanager
def web_server(address: Address, answer: Callable[[str], WebReply]) -> Iterator[int]:
    """Give `answer` each path that is asked for. Yield the port, which the system may choose."""
    try:
        server = _Server(address, answer)
    except OSError as error:
        raise FloodmarkError(f"cannot listen on {address}: {error.strerror}") from None
    with server:
        threading.Thread(
            target=server.serve_forever, args=(STOP_CHECK_INTERVAL,), name="web", daemon=True
        ).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
