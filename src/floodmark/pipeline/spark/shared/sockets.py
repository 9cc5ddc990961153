"""Where this user's shared Sparks listen, and how they are asked. Imports no PySpark."""

import fcntl
import json
import os
import socket
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from floodmark.errors import FloodmarkError

# The limit of a socket's address on macOS; Linux allows four more.
_MAX_PATH_BYTES = 103


class CannotShare(FloodmarkError):
    """There is no private place for a socket."""


class Connection:
    """Messages are JSON objects, one a line."""

    def __init__(self, peer: socket.socket) -> None:
        self._socket, self._lines = peer, peer.makefile("rb")

    def send(self, message: Mapping[str, object]) -> None:
        # A peer that has gone shows in `receive`.
        with suppress(ConnectionError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> dict[str, Any] | None:
        """Return None once the other side has closed the connection, or died."""
        try:
            line = self._lines.readline()
        except ConnectionError:
            return None
        return dict(json.loads(line)) if line.endswith(b"\n") else None

    def close(self) -> None:
        self._lines.close()
        self._socket.close()


def private_folder() -> Path:
    # A cron job lacks the variable, and should find what a login has started.
    runtime = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}")
    is_usable = os.path.isabs(runtime) and os.access(runtime, os.W_OK)
    folder = Path(runtime if is_usable else "/tmp", f"floodmark-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError as error:
        raise CannotShare(f"cannot create {folder}: {error.strerror}") from None
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise CannotShare(f"{folder} is not a folder that only this user can open")
    return folder


def socket_path(name: str) -> Path:
    path = private_folder() / f"{name}.sock"
    if len(os.fsencode(path)) > _MAX_PATH_BYTES:
        raise CannotShare(f"the path {path} is too long for a socket")
    return path


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Held while a socket is made or removed, so that two commands never start a server each."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def connect(path: Path) -> Connection | None:
    """Hold the lock for this: it removes the socket of a server that was killed."""
    peer = socket.socket(socket.AF_UNIX)
    try:
        peer.connect(str(path))
    except (FileNotFoundError, ConnectionRefusedError):
        peer.close()
        path.unlink(missing_ok=True)
        return None
    return Connection(peer)


def ask_all(request: str) -> list[dict[str, Any]]:
    """Ask every server of this user's, and return their states once each has hung up."""
    with locked(folder := private_folder()):
        connections = list(filter(None, map(connect, sorted(folder.glob("*.sock")))))
    states = []
    for connection in connections:
        connection.send({"request": request})
        states += [each for each in iter(connection.receive, None) if "error" not in each]
        connection.close()
    return states
