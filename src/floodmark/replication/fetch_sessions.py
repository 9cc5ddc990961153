"""Fetch sessions: which partitions a reader follows, and which of them may have news.

A replica marks its watchers dirty at every change, and a fetch looks only at those. So a reader
misses nothing, and an idle partition costs nothing. A follower is still credited with each fetch
that passed a partition by, or it would drop out of that ISR (F12-F14).
"""

from typing import TypeAlias

from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.fetch import FetchPartition, FetchRequest
from floodmark.replication.leadership import Follower
from floodmark.replication.replica import Replica, Watcher
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import Random

TopicReference: TypeAlias = str | bytes
"""A name before Fetch version 13, an id from then on."""

OPEN, NO_SESSION = 0, -1
MAX_EPOCH = 2**31 - 1
IDLE_EVICTION = 120.0


class SessionPartition:
    """One partition of a session."""

    __slots__ = ("_watching", "idle_follower", "replica", "sent", "session", "topic", "wanted")

    def __init__(
        self, session: "FetchSession", topic: TopicReference, wanted: FetchPartition
    ) -> None:
        self.session = session
        self.topic = topic
        self.wanted = wanted
        self.sent: tuple[int, int, int] | None = None
        """The high watermark, log start and stable offset that the reader was last told."""
        self.idle_follower: Follower | None = None
        """Set while fetches pass this entry by, its follower being in sync and at the end."""
        self.replica: Replica | None = None
        self._watching: dict[Watcher, None] | None = None

    def watch(self, replica: Replica) -> None:
        is_follower = self.session.replica_id >= 0
        watchers = replica.follower_watchers if is_follower else replica.consumer_watchers
        if watchers is not self._watching:
            self.unwatch()
            self.replica, self._watching = replica, watchers
            watchers[self] = None

    def unwatch(self) -> None:
        self._credit_fetches()
        if self._watching is not None:
            del self._watching[self]
            self.replica = self._watching = None

    def mark_dirty(self, *, wake: bool) -> None:
        if self.idle_follower is not None:
            self._credit_fetches()
        self.session.dirty[self] = None
        if wake:
            self.session.changed.notify()

    def _credit_fetches(self) -> None:
        """F12: every fetch that passed this entry by was a fetch at the end of the log."""
        if (follower := self.idle_follower) is not None:
            self.idle_follower = None
            follower.note_fetch(follower.position, follower.position, self.session.used_at)


class FetchSession:
    """A fetch without a session gets one too, with id 0, for as long as it lasts."""

    def __init__(self, session_id: int, replica_id: int, by_id: bool) -> None:
        self.session_id = session_id
        self.replica_id = replica_id
        self.by_id = by_id
        self.next_epoch = 1
        self.used_at = 0.0
        self.request: FetchRequest | None = None
        """The latest. An earlier one that is still parked must leave the session alone."""
        self.entries: dict[tuple[TopicReference, int], SessionPartition] = {}
        self.dirty: dict[SessionPartition, None] = {}
        """The entries that a fetch has to look at, in order. The others cost nothing."""
        self.changed = Signal()

    def begin(self, request: FetchRequest, now: float) -> None:
        self.request = request
        self.changed.notify()
        for topic in request.topics:
            reference = topic.topic_id if self.by_id else topic.topic
            for wanted in topic.partitions:
                entry = self.entries.get((reference, wanted.partition))
                if entry is None:
                    entry = self.entries[reference, wanted.partition] = SessionPartition(
                        self, reference, wanted
                    )
                elif wanted.current_leader_epoch != entry.wanted.current_leader_epoch:
                    entry.sent = None
                entry.wanted = wanted
                entry.mark_dirty(wake=False)
        for forgotten in request.forgotten_topics_data:
            reference = forgotten.topic_id if self.by_id else forgotten.topic
            for index in forgotten.partitions:
                if entry := self.entries.pop((reference, index), None):
                    entry.unwatch()
                    self.dirty.pop(entry, None)
        self.used_at = now

    def close(self) -> None:
        self.request = None
        self.changed.notify()
        for entry in self.entries.values():
            entry.unwatch()


class FetchSessionCache:
    def __init__(self, slots: int, random: Random) -> None:
        self.sessions: dict[int, FetchSession] = {}
        """Least recently used first."""
        self._slots = slots
        self._random = random

    def resolve(
        self, request: FetchRequest, replica_id: int, by_id: bool, now: float
    ) -> FetchSession | ErrorCode:
        session = self.sessions.get(request.session_id)
        if session is not None and session.replica_id != replica_id:
            session = None
        if NO_SESSION <= request.session_epoch <= OPEN:
            if session is not None:
                self._close(session)
            keep = request.session_epoch == OPEN and self._make_room(replica_id, now)
            session = FetchSession(self._unused_id() if keep else 0, replica_id, by_id)
        elif session is None:
            return ErrorCode.FETCH_SESSION_ID_NOT_FOUND
        elif request.session_epoch != session.next_epoch:
            return ErrorCode.INVALID_FETCH_SESSION_EPOCH
        elif by_id != session.by_id:
            return ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR
        else:
            session.next_epoch = session.next_epoch % MAX_EPOCH + 1
            del self.sessions[session.session_id]
        if session.session_id:
            self.sessions[session.session_id] = session
        session.begin(request, now)
        return session

    def forget(self, session: FetchSession) -> None:
        """Let it serve the present request, as if it had never been kept."""
        self.sessions.pop(session.session_id, None)
        session.session_id = 0

    def _make_room(self, replica_id: int, now: float) -> bool:
        if len(self.sessions) < self._slots:
            return True
        for session in self.sessions.values():
            if now - session.used_at > IDLE_EVICTION or replica_id >= 0 > session.replica_id:
                self._close(session)
                return True
            if replica_id < 0:
                break
        return False

    def _unused_id(self) -> int:
        while (session_id := 1 + self._random.randrange(MAX_EPOCH)) in self.sessions:
            pass
        return session_id

    def _close(self, session: FetchSession) -> None:
        del self.sessions[session.session_id]
        session.close()
