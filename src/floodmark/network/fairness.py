"""Shares the event loop among a broker's connections.

Thousands of them can become readable in one turn of the loop. Once requests have had their share of
a turn, the other connections wait in line, so that heartbeats and the quorum come in between.
"""

import asyncio
from collections import deque
from collections.abc import Callable

SHARE = 0.005
"""Seconds of serving, after which the loop must turn. New requests and the line each get one."""


class FairShare:
    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        self.spent = 0.0
        self._line: deque[Callable[[], None]] = deque()

    def is_used_up(self, began: float) -> bool:
        """`began` is when the connection that asks was given its go."""
        return self.spent + self.now() - began > SHARE

    def wait_in_line(self, serve: Callable[[], None]) -> None:
        if not self._line:
            asyncio.get_running_loop().call_soon(self._serve_line)
        self._line.append(serve)

    def _serve_line(self) -> None:
        self.spent = 0.0
        # One that has more to do goes to the back, and the line must not seem empty meanwhile.
        while self._line and self.spent <= SHARE:
            self._line[0]()
            self._line.popleft()
        self.spent = 0.0
        if self._line:
            asyncio.get_running_loop().call_soon(self._serve_line)
