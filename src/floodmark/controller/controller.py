"""Runs decisions one at a time while this voter leads, and answers once they commit.

A decision sees all earlier ones, committed or not, so no two can conflict. Its reply waits until
everything that it saw is committed, so nobody acts on a decision that a failover takes back.
Whatever was not committed is dropped with the leadership (Q8).
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from floodmark.config.node import NodeConfig
from floodmark.config.topic import MIN_INSYNC_REPLICAS
from floodmark.controller import brokers, elections, unclean_recovery
from floodmark.controller.outcome import Outcome, Reply
from floodmark.controller.probes import Probes
from floodmark.metadata.image import Changes, Image
from floodmark.metadata.records import (
    GONE,
    METADATA_VERSIONS,
    SILENT,
    ClusterCreated,
    ClusterSettingsChanged,
    MetadataRecord,
    MetadataVersionRaised,
    PartitionChanged,
    Voter,
    VotersChanged,
)
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey, id_text, new_id
from floodmark.raft.quorum import Quorum
from floodmark.raft.state import LeaderState
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import Connector, World

logger = logging.getLogger(__name__)

CHECKS_PER_SESSION_TIMEOUT = 20


@dataclass(slots=True)
class ActiveState:
    """An active controller's state. All of it is dropped with the leadership."""

    leader_state: LeaderState
    image: Image
    """Runs ahead of the committed image: it includes every record appended."""
    sessions: dict[int, brokers.HeartbeatState]
    checked_at: float
    log_reports: dict[PartitionKey, unclean_recovery.LogReports] = field(default_factory=dict)


class Controller:
    def __init__(
        self, config: NodeConfig, world: World, tasks: Tasks, quorum: Quorum, to_brokers: Connector
    ) -> None:
        self.config, self.quorum = config, quorum
        self.clock, self.random = world.clock, world.random
        self._tasks, self._state, self._log = tasks, quorum.state, quorum.metadata_log
        self.probes = Probes(
            config, quorum.view, quorum.identity, to_brokers, tasks, self._fence_lost_brokers
        )
        self._session_timeout = config.broker_session_timeout_ms / 1000
        self._active: ActiveState | None = None
        self.unclean_elections = 0
        self._tasks.start(self._run())

    @property
    def active(self) -> ActiveState | None:
        active = self._active
        return (
            active
            if active is not None and active.leader_state is self._state.leader_state
            else None
        )

    async def decide(self, decision: Callable[[ActiveState], Outcome[Reply]]) -> Reply | None:
        """Return the reply, or None if this node is not the active controller to the end."""
        await self._state.changed.until(lambda: self.active or not self._state.leader_state)
        if (active := self.active) is None:
            return None
        outcome = decision(active)
        self._write(active, outcome.records)
        # Even a refusal waits: the state that it rests on might never commit.
        committed = await self._log.committed(active.leader_state, active.image.end_offset)
        if not committed:
            Mark.Q8_DEPOSED_BEFORE_COMMIT.reach()
            return None
        return outcome.reply

    async def change_voters(self, decision: Callable[[ActiveState], tuple[Voter, ...]]) -> None:
        """Q16: wait for any earlier change to commit, and then make this one."""
        voters = self.quorum.voters
        await self._state.changed.until(lambda: not (self.active and voters.is_changing))
        if self.active is None or not await self.decide(
            lambda active: Outcome(True, [VotersChanged(decision(active))])
        ):
            raise ApiError(ErrorCode.NOT_CONTROLLER)

    def _write(self, active: ActiveState, records: Sequence[MetadataRecord]) -> None:
        if records:
            if not active.image.voters and any(map(_lets_voters_change, records)):
                records = [*records, VotersChanged(tuple(self.quorum.voters.latest.values()))]
            self._log.append(records)
            changes = Changes()
            for record in records:
                self.unclean_elections += _begins_recovery(active.image, record)
                active.image.replay(record, changes)

    async def _run(self) -> None:
        while True:
            await self._state.changed.until(lambda: self._state.leader_state)
            leader_state = self._state.leader_state
            assert leader_state is not None
            if await self._log.committed(leader_state, leader_state.start_offset + 1):
                await self._run_as_active(leader_state)

    async def _run_as_active(self, leader_state: LeaderState) -> None:
        now = self.clock.now()
        image = self.quorum.view.image.copy()
        active = ActiveState(
            leader_state, image, {each: brokers.HeartbeatState(now) for each in image.brokers}, now
        )
        self._active = active
        if image.cluster_id is None:
            self._write(active, self._founding_records())
        self._state.changed.notify()
        if self.config.auto_leader_rebalance_enable:
            self._tasks.start(self._keep_leaders_balanced(active))
        interval = self._session_timeout / CHECKS_PER_SESSION_TIMEOUT
        while self.active is active:
            self._fence_lost_brokers()
            self._write(
                active, unclean_recovery.recover(image, active.log_reports, self.clock.now())
            )
            await self._state.changed.until(lambda: self.active is not active, interval)
        self._active = None

    async def _keep_leaders_balanced(self, active: ActiveState) -> None:
        """Return leadership to the preferred replicas, at intervals (E9)."""
        interval = self.config.leader_imbalance_check_interval_seconds
        while not await self._state.changed.until(lambda: self.active is not active, interval):
            while self.active is active and (
                records := elections.elect_preferred_leaders(active.image)
            ):
                Mark.E9_REBALANCED.reach()
                self._write(active, records)
                await self._log.committed(active.leader_state, active.image.end_offset)

    def _founding_records(self) -> list[MetadataRecord]:
        """The first controller names the cluster and records min.insync.replicas (Q12, E11)."""
        minimum = self.config.topic_defaults.min_insync_replicas
        return [
            ClusterCreated(id_text(new_id(self.random)), METADATA_VERSIONS[-1]),
            ClusterSettingsChanged({MIN_INSYNC_REPLICAS: str(minimum)}),
        ]

    def _fence_lost_brokers(self) -> None:
        """B5, B9: one batch for each, so that the last to leave an ISR is known."""
        if (active := self.active) is None:
            return
        checked_at, active.checked_at = active.checked_at, self.clock.now()
        if active.checked_at - checked_at > self._session_timeout / 2:
            # This process was paused, and has yet to read the heartbeats that came meanwhile.
            for session in active.sessions.values():
                session.heard_at = active.checked_at
        for broker in list(active.image.brokers.values()):
            if broker.fenced:
                continue
            silence = self.clock.now() - active.sessions[broker.broker_id].heard_at
            if self.probes.dead.get(broker.broker_id) == broker.epoch:
                Mark.B9_FENCED_BY_PROBE.reach()
                logger.warning("fencing broker %d: its process is gone", broker.broker_id)
                cause = GONE
            elif silence > self._session_timeout:
                Mark.B5_FENCED_FOR_SILENCE.reach()
                logger.warning("fencing broker %d: silent for %.1f s", broker.broker_id, silence)
                cause = SILENT
            else:
                continue
            records = brokers.deactivate(active.image, broker.broker_id, fenced=True, cause=cause)
            self._write(active, records)


def _begins_recovery(image: Image, record: MetadataRecord) -> bool:
    if not (isinstance(record, PartitionChanged) and record.partition.recovering):
        return False
    before = image.partition((record.topic_id, record.index))
    return before is not None and not before.recovering


def _lets_voters_change(record: MetadataRecord) -> bool:
    return (
        isinstance(record, ClusterCreated | MetadataVersionRaised) and record.metadata_version >= 2
    )
