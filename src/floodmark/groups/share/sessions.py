"""The share sessions at one broker, and the partitions that they read."""

from dataclasses import dataclass, field
from functools import partial

from floodmark.groups.share.dead_letters import DeadLetters
from floodmark.groups.share.partition import SharePartition
from floodmark.groups.share.progress_store import ProgressStore
from floodmark.network.request_context import ServingConnection
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.shares import CLOSING
from floodmark.replication.manager import ReplicaManager
from floodmark.replication.peers import Peers
from floodmark.replication.replica import Replica
from floodmark.runtime.tasks import Signal
from floodmark.runtime.world import Workers

MAX_EPOCH = 2**31 - 1


@dataclass(slots=True, eq=False)
class ShareSession:
    group_id: str
    member_id: str
    connection: ServingConnection
    epoch: int = 1
    """Of its next request."""
    partitions: dict[PartitionKey, SharePartition | None] = field(default_factory=dict)
    """In the order in which they get their turns."""
    changed: Signal = field(default_factory=Signal)

    def forget(self, key: PartitionKey) -> None:
        if partition := self.partitions.pop(key, None):
            partition.remove_reader(self.changed)


class ShareSessions:
    def __init__(
        self, replicas: ReplicaManager, peers: Peers, producers: Peers, workers: Workers
    ) -> None:
        """Dead letters go over `producers`, whose connections a quota may mute."""
        self.sessions: dict[tuple[str, str], ShareSession] = {}
        self._replicas, self._workers = replicas, workers
        self._peers, self._producers = peers, producers
        self._partitions: dict[tuple[str, PartitionKey], SharePartition] = {}
        self._kept_partitions = 0

    def open(self, group_id: str, member_id: str, connection: ServingConnection) -> ShareSession:
        """The locks of the member's earlier session stay."""
        if old := self.sessions.get(name := (group_id, member_id)):
            self._end(old)
        if len(self.sessions) >= self._replicas.host.config.group_share_max_share_sessions:
            raise ApiError(ErrorCode.SHARE_SESSION_LIMIT_REACHED)
        session = self.sessions[name] = ShareSession(group_id, member_id, connection)
        connection.on_end[session] = partial(self.close, session)
        return session

    def resume(self, group_id: str, member_id: str, epoch: int) -> ShareSession:
        if (session := self.sessions.get((group_id, member_id))) is None:
            raise ApiError(ErrorCode.SHARE_SESSION_NOT_FOUND)
        if epoch not in (CLOSING, session.epoch):
            raise ApiError(ErrorCode.INVALID_SHARE_SESSION_EPOCH)
        session.epoch = session.epoch % MAX_EPOCH + 1
        return session

    def close(self, session: ShareSession) -> None:
        """Other members get its records at once."""
        if self.sessions.get((session.group_id, session.member_id)) is session:
            for partition in filter(None, session.partitions.values()):
                partition.release(session.member_id)
            self._end(session)

    def loaded(self, session: ShareSession, key: PartitionKey) -> SharePartition:
        """Return a partition in which the member may hold locks, be it in the session or not."""
        self._led(key)
        if (partition := self._partitions.get((session.group_id, key))) is None:
            raise ApiError(ErrorCode.INVALID_RECORD_STATE, "The member's locks have ended.")
        return partition

    def to_read(self, session: ShareSession, key: PartitionKey) -> SharePartition:
        held = session.partitions[key]
        if held is not None and not held.closed:
            return held
        session.partitions[key] = None
        if held is not None and held.error:
            raise ApiError(held.error)
        replica, group_id = self._led(key), session.group_id
        partition = self._partitions.get((group_id, key))
        if partition is None or partition.closed:
            self._drop_closed_partitions()
            store = ProgressStore(self._peers, group_id, replica)
            dead_letters = DeadLetters(self._producers, self._workers, group_id, replica)
            partition = self._partitions[group_id, key] = SharePartition(
                group_id, replica, store, dead_letters
            )
        partition.add_reader(session.changed)
        session.partitions[key] = partition
        return partition

    def _led(self, key: PartitionKey) -> Replica:
        replica = self._replicas.find(None, *key)
        if isinstance(replica, ErrorCode):
            raise ApiError(replica)
        if replica.leadership is None:
            raise ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return replica

    def _end(self, session: ShareSession) -> None:
        del self.sessions[session.group_id, session.member_id]
        session.connection.on_end.pop(session, None)
        for key in list(session.partitions):
            session.forget(key)
        session.changed.notify()

    def _drop_closed_partitions(self) -> None:
        if len(self._partitions) > 2 * self._kept_partitions:
            self._partitions = {
                key: each for key, each in self._partitions.items() if not each.closed
            }
            self._kept_partitions = len(self._partitions)
