"""Where an acks=all write waits until every in-sync replica has it.

A write succeeds only once the high watermark has passed its end, since until then a failover could
lose it. It fails when this broker stops leading, or when its time runs out (P4, P5).
"""

from bisect import insort
from collections import deque

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.produce import PartitionProduceResponse
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Signal


class ParkedRequest:
    """One Produce request, which is answered when all its partitions are."""

    __slots__ = ("finished", "waiting")

    def __init__(self) -> None:
        self.waiting = 0
        self.finished = Signal()


class Purgatory:
    """One partition's waiting writes, by end offset."""

    __slots__ = ("_writes",)

    def __init__(self) -> None:
        self._writes: deque[tuple[int, ParkedRequest, PartitionProduceResponse]] = deque()

    def __len__(self) -> int:
        return len(self._writes)

    def park(
        self, end_offset: int, request: ParkedRequest, reply: PartitionProduceResponse
    ) -> None:
        reply.error_code = ErrorCode.REQUEST_TIMED_OUT
        request.waiting += 1
        write = (end_offset, request, reply)
        if self._writes and end_offset < self._writes[-1][0]:
            # A retried batch waits for its original offsets.
            insort(self._writes, write, key=lambda each: each[0])
        else:
            self._writes.append(write)

    def release(self, high_watermark: int) -> None:
        # The high watermark rises only with enough replicas in sync, so this is always success.
        while self._writes and self._writes[0][0] <= high_watermark:
            self._answer_first(ErrorCode.NONE)

    def fail(self) -> None:
        while self._writes:
            Mark.P5_PARKED_WRITE_FAILED.reach()
            self._answer_first(ErrorCode.NOT_LEADER_OR_FOLLOWER)

    def _answer_first(self, error: ErrorCode) -> None:
        _, request, reply = self._writes.popleft()
        reply.error_code = error
        request.waiting -= 1
        if not request.waiting:
            request.finished.notify()
