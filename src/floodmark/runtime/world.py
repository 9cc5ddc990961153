"""Everything outside a node, at the level of bytes and files.

Node code is handed a `World` and uses nothing else, so the simulator can run it whole. Timers
come from the running event loop, which the simulator replaces too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from floodmark.errors import FloodmarkError

Result = TypeVar("Result")
Bytes: TypeAlias = bytes | bytearray | memoryview


class Clock(Protocol):
    def now(self) -> float:
        """Seconds since an arbitrary moment. Never goes back."""

    def wall_milliseconds(self) -> int:
        """Milliseconds since 1970."""


class Random(Protocol):
    def uniform(self, low: float, high: float, /) -> float: ...

    def randrange(self, stop: int, /) -> int: ...

    def randbytes(self, count: int, /) -> bytes: ...


class DiskError(FloodmarkError):
    """A file operation failed. What is on disk is then unknown, so the node must stop."""


class DiskFull(DiskError):
    """A write found no room. The node goes on only if the writer can undo what was done."""


class BadSector(DiskError):
    """The device could not read some bytes. Nothing has changed."""


class File(Protocol):
    generation: int
    """Rises when bytes that were handed out may be gone: on truncation and on closing."""

    def size(self) -> int: ...

    def read(self, position: int, length: int) -> bytes:
        """Return fewer bytes only at the end of the file."""

    def write(self, position: int, data: Bytes) -> None: ...

    def truncate(self, size: int) -> None: ...

    def close(self) -> None: ...


class Disk(Protocol):
    """Every method raises DiskError on failure. Nothing survives power loss until synced."""

    on_full: Callable[[str, int], bool]
    """Told of a path and the bytes that found no room. With True, the operation is tried again."""

    def open(self, path: str) -> File:
        """Open a file, creating it if it is missing."""

    def exists(self, path: str) -> bool: ...

    def names(self, directory: str) -> list[str]:
        """List a directory, sorted."""

    def make_directory(self, path: str) -> None:
        """Create a directory and its parents, if they are missing."""

    def rename(self, source: str, target: str) -> None: ...

    def remove(self, path: str) -> None:
        """Remove a small file, if it exists."""

    async def discard(self, path: str) -> None:
        """Remove a file or a tree of any size, off the event loop."""

    def sync_now(self, path: str) -> None:
        """Sync on the event loop: for the rare step that nothing may overtake."""

    async def sync(self, paths: Sequence[str], *, urgent: bool = False) -> None:
        """Sync files and directories in order, skipping those that have been removed.

        Urgent work, which is the metadata quorum's, never queues behind the rest.
        """

    def allocate(self, path: str, size: int) -> None:
        """Make a file take up this much room, and no more. It never calls `on_full`."""

    def preallocate(self, path: str, size: int) -> None:
        """Set room aside for a file to grow to this size, if there is plenty. 0 gives it back."""

    def space(self, directory: str) -> tuple[int, int]:
        """Return the total and the usable bytes of the file system that holds a directory."""

    def lock(self, path: str) -> bool:
        """Take a lock that lasts as long as the process. False if another process has it."""


class FileRange:
    """Bytes that go from a file to a connection without passing through Python."""

    __slots__ = ("file", "generation", "length", "position")

    def __init__(self, file: File, position: int, length: int) -> None:
        self.file = file
        self.generation = file.generation
        self.position = position
        self.length = length

    def __len__(self) -> int:
        return self.length

    @property
    def stale(self) -> bool:
        return self.generation != self.file.generation

    def read(self) -> bytes:
        return self.file.read(self.position, self.length)


Part: TypeAlias = Bytes | FileRange


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Link(Protocol):
    """One end of a connection."""

    congested: bool
    """True while sent bytes wait for the other end to read."""

    def peer_host(self) -> str: ...

    def peer_name(self) -> str | None:
        """Return the subject of the certificate that the other end has proved to be its own."""

    def send(self, parts: Sequence[Part]) -> None:
        """Queue bytes in order. A stale file range closes the connection."""

    def set_reading(self, reading: bool) -> None: ...

    def close(self) -> None:
        """Close now, dropping what the system has not yet accepted."""


class Receiver(Protocol):
    """What a link delivers to."""

    def connected(self, link: Link) -> None: ...

    def receive_buffer(self) -> memoryview: ...

    def received(self, count: int) -> None: ...

    def drained(self) -> None:
        """The link is no longer congested."""

    def disconnected(self, rejection: str | None = None) -> None:
        """With a `rejection`, TLS ended it, and would do so again."""


class Listener(Protocol):
    def close(self) -> None: ...


class Rejected(OSError):
    """One end does not trust the other. To try again is useless until a setting changes."""


@dataclass(frozen=True, slots=True)
class Store:
    """Keys or certificates: a file, or else PEM text."""

    setting: str
    """What to call it in an error."""
    is_pem: bool
    location: str | None
    text: str | None = field(repr=False)
    password: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Tls:
    own: Store | None
    trusted: Store | None
    """Without one, the system's authorities are trusted."""
    client_auth: str
    checks_host_name: bool
    versions: tuple[str, ...]


class Connector(Protocol):
    async def connect(self, address: Address, receiver: Receiver) -> None:
        """Raise OSError on failure: ConnectionRefusedError only if nothing listens there."""


class Acceptor(Protocol):
    async def listen(self, address: Address, accept: Callable[[], Receiver]) -> Listener:
        """Raise OSError if the address cannot be had."""


class Endpoints(Connector, Acceptor, Protocol):
    pass


class Network(Endpoints, Protocol):
    def secured(self, tls: Tls) -> Endpoints:
        """Return this network under TLS. Raise UsageError if a store cannot be used."""

    def host_name(self) -> str: ...

    async def download(self, url: str) -> bytes:
        """Return a small document. Raise OSError on failure."""


class Workers(Protocol):
    async def run(self, work: Callable[[], Result]) -> Result:
        """Compute off the event loop. The work must touch nothing that the loop may change."""


@dataclass(frozen=True, slots=True)
class World:
    clock: Clock
    random: Random
    network: Network
    disk: Disk
    workers: Workers
