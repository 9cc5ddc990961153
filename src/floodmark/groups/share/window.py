"""The records that a share group has in flight in one partition, and what has become of each.

Everything below the window is done, and nothing above it has been delivered. A record is done only
once it was accepted, rejected, or delivered as often as the limit allows (C6). Nothing here waits.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from math import inf
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import astuple, replace

from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.shares import Acknowledgement

REJECTED = "Offset rejected by client."
OVER_THE_LIMIT = "Offset delivery count exceeded the threshold."


class State(IntEnum):
    AVAILABLE = 0
    ACQUIRED = 1
    DONE = 2
    ARCHIVING = 3
    """It has yet to be written to the dead-letter topic."""


class Span(Struct, array_like=True):
    """Adjacent offsets that have all else in common."""

    start: int
    stop: int
    state: State = State.AVAILABLE
    deliveries: int = 0
    cause: str = ""
    member: str = ""
    deadline: float = 0.0


class Progress(Struct):
    """What is stored of a window."""

    start: int
    spans: list[Span] = []

    def lag(self, end_offset: int) -> int:
        done = sum(each.stop - each.start for each in self.spans if each.state is State.DONE)
        return max(end_offset - self.start - done, 0)


class Rules(NamedTuple):
    delivery_limit: int
    max_in_flight: int
    has_dead_letters: bool


class Window:
    def __init__(self, progress: Progress) -> None:
        self.start, self.spans = progress.start, progress.spans

    @property
    def stop(self) -> int:
        return self.spans[-1].stop if self.spans else self.start

    def progress(self) -> Progress:
        """Locks end with their leader, and an attempt that it cut short does not count."""
        return Progress(
            self.start,
            [
                Span(each.start, each.stop, State.AVAILABLE, each.deliveries - 1)
                if each.state is State.ACQUIRED
                else replace(each)
                for each in self.spans
            ],
        )

    def having(self, state: State) -> Iterator[Span]:
        return (each for each in self.spans if each.state is state)

    def next_deadline(self) -> float:
        return min((each.deadline for each in self.having(State.ACQUIRED)), default=inf)

    def next_offset(self, rules: Rules) -> int | None:
        """Return the first that can be acquired, unless the window is full."""
        new = self.stop if self.stop - self.start < rules.max_in_flight else None
        return next((each.start for each in self.having(State.AVAILABLE)), new)

    def acquire(
        self, offsets: range, most: int, member: str, deadline: float, rules: Rules, *, alone: bool
    ) -> list[Span]:
        """Lock the available ones. `alone` says that the member has been given nothing else so far.

        A record on its last attempt goes by itself. Otherwise one that crashes every member would
        take its neighbours with it.
        """
        acquired: list[Span] = []
        for span in self._cut(offsets):
            if span.state is not State.AVAILABLE:
                continue
            is_last_attempt = span.deliveries + 1 >= rules.delivery_limit
            if most <= 0 or (is_last_attempt and (acquired or not alone)):
                break
            count = 1 if is_last_attempt else min(most, span.stop - span.start)
            [span] = self._cut(range(span.start, span.start + count))
            span.state, span.member, span.deadline = State.ACQUIRED, member, deadline
            span.deliveries += 1
            acquired.append(replace(span))
            most = 0 if is_last_attempt else most - count
        return acquired

    def finish(self, offsets: range, state: State) -> None:
        """Be done with those of these records that are in this state."""
        for span in self._cut(offsets):
            if span.state is state:
                _leave(span, State.DONE)

    def acknowledge(
        self, member: str, acknowledged: Sequence[tuple[range, int]], deadline: float, rules: Rules
    ) -> None:
        """Take all of them or none. `deadline` is for the locks that are renewed."""
        for offsets, _ in acknowledged:
            if offsets.start >= self.stop:
                raise ApiError(ErrorCode.INVALID_REQUEST, "These records have not been delivered.")
            if offsets.stop > self.stop or not all(
                (each.state, each.member) == (State.ACQUIRED, member) for each in self._cut(offsets)
            ):
                raise ApiError(
                    ErrorCode.INVALID_RECORD_STATE, "The member does not hold these records."
                )
        for offsets, kind in acknowledged:
            for span in self._cut(offsets):
                if kind == Acknowledgement.RENEW:
                    span.deadline = deadline
                elif kind == Acknowledgement.RELEASE:
                    _release(span, rules)
                elif kind == Acknowledgement.REJECT:
                    _give_up(span, REJECTED, rules)
                else:
                    _leave(span, State.DONE)

    def release(self, chosen: Callable[[Span], bool], rules: Rules) -> bool:
        """Return whether any lock was among the chosen."""
        spans = list(filter(chosen, self.having(State.ACQUIRED)))
        for span in spans:
            _release(span, rules)
        return bool(spans)

    def keep_within(self, offsets: range) -> None:
        """Retention has deleted what lies below, and an unclean election what lies above."""
        if self.start < offsets.start or self.stop > offsets.stop:
            stop = min(self.stop, offsets.stop)
            self.spans = self._cut(range(offsets.start, stop))
            self.start = min(max(self.start, offsets.start), offsets.stop)

    def tidy(self) -> None:
        """Join equal neighbours, and move the start past what is done."""
        joined: list[Span] = []
        for span in self.spans:
            if not joined and span.state is State.DONE:
                self.start = span.stop
            elif joined and astuple(joined[-1])[2:] == astuple(span)[2:]:
                joined[-1].stop = span.stop
            else:
                joined.append(span)
        if joined and (joined[-1].state, joined[-1].deliveries) == (State.AVAILABLE, 0):
            joined.pop()
        self.spans = joined

    def _cut(self, offsets: range) -> list[Span]:
        """Return spans that cover just these offsets, as far as they are not below the window."""
        if (start := max(offsets.start, self.start)) >= offsets.stop:
            return []
        if offsets.stop > self.stop:
            self.spans.append(Span(self.stop, offsets.stop))
        first, last = self._split(start), self._split(offsets.stop)
        return self.spans[first:last]

    def _split(self, offset: int) -> int:
        index = bisect_right(self.spans, offset, key=lambda each: each.stop)
        if index < len(self.spans) and (span := self.spans[index]).start < offset:
            self.spans.insert(index + 1, replace(span, start=offset))
            span.stop = offset
            return index + 1
        return index


def _release(span: Span, rules: Rules) -> None:
    if span.deliveries >= rules.delivery_limit:
        _give_up(span, OVER_THE_LIMIT, rules)
    else:
        _leave(span, State.AVAILABLE)


def _give_up(span: Span, cause: str, rules: Rules) -> None:
    _leave(span, State.ARCHIVING if rules.has_dead_letters else State.DONE)
    span.cause = cause if rules.has_dead_letters else ""


def _leave(span: Span, state: State) -> None:
    span.state, span.member, span.deadline = state, "", 0.0
    if state is State.DONE:
        span.deliveries, span.cause = 0, ""
