"""Limits the rate at which replicas catch up.

Only replicas that no commit waits for are slowed, so a throttle never holds up a write (R7).
"""

from collections.abc import Callable

from floodmark.runtime.world import Clock

MAX_WAIT = 0.25
"""A raised or removed limit takes effect within this time."""


def is_listed(replicas: tuple[str, ...], partition: int, broker_id: int) -> bool:
    return bool(replicas) and (replicas == ("*",) or f"{partition}:{broker_id}" in replicas)


class Throttle:
    """An allowance that grows at the rate, up to one second's worth. A batch may overdraw it."""

    def __init__(self, clock: Clock, rate: Callable[[], int]) -> None:
        self.rate = rate
        self._clock = clock
        self._allowance = 0.0
        self._counted_at = clock.now()

    def allowance(self) -> int:
        now, rate = self._clock.now(), self.rate()
        self._allowance = min(self._allowance + rate * (now - self._counted_at), rate)
        self._counted_at = now
        return int(self._allowance)

    def spend(self, size: int) -> None:
        self.allowance()
        self._allowance -= size

    def wait(self) -> float:
        """Return how long to hold back before asking again; 0 to go ahead."""
        missing = 1 - self.allowance()
        return 0 if missing <= 0 else min(missing / max(self.rate(), 1), MAX_WAIT)
