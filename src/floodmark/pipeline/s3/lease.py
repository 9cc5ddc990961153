"""A lock on S3: an object that its holder keeps rewriting, with conditional requests.

Whoever sees it unchanged for a while takes it over. Its holder has stopped writing by then, since
it trusts the lock for a shorter time after each renewal.
"""

import json
import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Protocol

from floodmark.errors import FloodmarkError

RENEW_SECONDS = 2.0
TRUSTED_SECONDS = 10.0
EXPIRY_SECONDS = 15.0
POLL_SECONDS = 0.5


class LockObject(Protocol):
    def read_with_tag(self) -> tuple[bytes, str] | None: ...

    def put_if(self, content: bytes, tag: str | None) -> str | None: ...

    def remove(self) -> None: ...


class Lease:
    def __init__(self, lock: LockObject, busy: str) -> None:
        self._lock, self._busy = lock, busy
        self._tag: str | None = None
        self._renewed_at = 0.0
        self._renewing, self._released = threading.Lock(), threading.Event()

    def acquire(self) -> None:
        seen, deadline = self._lock.read_with_tag(), time.monotonic() + EXPIRY_SECONDS
        while seen is not None and not _has_ended(seen[0]) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            if (now := self._lock.read_with_tag()) not in (None, seen):
                raise FloodmarkError(self._busy)
            seen = now
        self._tag = seen[1] if seen else None
        self._renew()
        threading.Thread(target=self._keep_renewing, name="lease", daemon=True).start()

    def check(self) -> None:
        if time.time() - self._renewed_at > TRUSTED_SECONDS:
            self._renew()

    def release(self) -> None:
        self._released.set()
        with suppress(FloodmarkError):
            self.check()
            with self._renewing:
                self._lock.remove()

    def _keep_renewing(self) -> None:
        while not self._released.wait(RENEW_SECONDS):
            with suppress(FloodmarkError):
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            # The wall clock, since it also counts the time for which a machine sleeps.
            started = time.time()
            holder = {"machine": _machine(), "pid": os.getpid(), "renewal": uuid.uuid4().hex}
            if (tag := self._lock.put_if(json.dumps(holder).encode(), self._tag)) is None:
                self._renewed_at = 0.0
                raise FloodmarkError(self._busy)
            self._tag, self._renewed_at = tag, started


def _machine() -> str | None:
    """What shares process ids with this process. Containers can share a host's name."""
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{socket.gethostname()} {boot.read().strip()} {os.readlink('/proc/self/ns/pid')}"
    return None


def _has_ended(content: bytes) -> bool:
    with suppress(ValueError, LookupError, TypeError):
        holder = json.loads(content)
        return holder["machine"] == (_machine() or "") and not os.path.exists(
            f"/proc/{holder['pid']}"
        )
    return False
