"""Finds loopback ports that stay ours while a node is down."""

import random
import socket
from contextlib import ExitStack

from floodmark.errors import FloodmarkError

LOOPBACK = "127.0.0.1"
# Below the range that clients' sockets draw from, or one could take a stopped node's port.
CANDIDATES = range(20_000, 32_000)


def reserve_ports(count: int, held: ExitStack) -> list[int]:
    """Return free TCP ports, which no other caller gets until `held` is closed."""
    ports: list[int] = []
    for port in random.SystemRandom().sample(CANDIDATES, len(CANDIDATES)):
        if try_to_reserve(port, held):
            ports.append(port)
        if len(ports) == count:
            return ports
    raise FloodmarkError(f"fewer than {count} loopback ports are free")


def try_to_reserve(port: int, held: ExitStack) -> bool:
    # The UDP port of the same number serves as a lock that ends with its process.
    lock = socket.socket(type=socket.SOCK_DGRAM)
    try:
        lock.bind((LOOPBACK, port))
        with socket.socket() as trial:
            trial.bind((LOOPBACK, port))
    except OSError:
        lock.close()
        return False
    held.enter_context(lock)
    return True
