"""What a listener's connections may use up, each and together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

RELIEF = 0.75
"""Once over the budget, go well under it, so that this is not needed again at once."""


@dataclass(frozen=True, slots=True)
class Limits:
    request_bytes: int
    request_bytes_before_login: int
    buffered_bytes: int
    connections: int
    connections_per_host: int
    host_overrides: Mapping[str, int]
    idle_seconds: float


class Holder(Protocol):
    def shrink_buffer(self) -> None:
        """Give up a buffer that holds nothing."""

    def refuse(self, reason: str) -> None: ...


class BufferBudget:
    """Counts requests that are not yet whole, and replies that are not yet read."""

    def __init__(self, maximum: int) -> None:
        self._max_bytes = maximum
        self._total = 0
        self._held: dict[Holder, int] = {}

    def note(self, holder: Holder, size: int) -> None:
        growth = size - self._held.pop(holder, 0)
        self._total += growth
        if size:
            self._held[holder] = size
        if growth > 0 and 0 <= self._max_bytes < self._total:
            self._relieve(holder, lambda each: each.shrink_buffer())
            if self._total > self._max_bytes:
                reason = "the listener is over queued.max.request.bytes, and it holds the most"
                self._relieve(holder, lambda each: each.refuse(reason))

    def _relieve(self, spared: Holder, act: Callable[[Holder], None]) -> None:
        # The one that grows is in the middle of a read. Its turn comes when another grows.
        for each in sorted(self._held, key=self._held.__getitem__, reverse=True):
            if self._total <= RELIEF * self._max_bytes:
                return
            if each is not spared:
                act(each)
