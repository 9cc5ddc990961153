"""Q8: runs decisions one at a time while this voter leads, and answers once they commit."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from floodmark.config.node import NodeConfig
from floodmark.config.topic import MIN_INSYNC_REPLICAS
from floodmark.controller import brokers, elections, recovery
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
)
from floodmark.protocol.ids import PartitionKey, id_text, new_id
from floodmark.raft.quorum import Quorum
from floodmark.raft.state import Term
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Tasks
from floodmark.runtime.world import Dialler, World

logger = logging.getLogger(__name__)

CHECKS_PER_SESSION_TIMEOUT = 20


@dataclass(slots=True)
class Reign:
    """An active controller's state. All of it is dropped with the leadership."""

    term: Term
    image: Image
    """Runs ahead of the committed image: it includes every record appended."""
    sessions: dict[int, brokers.Session]
    checked_at: float
    inquiries: dict[PartitionKey, recovery.Inquiry] = field(default_factory=dict)


class Controller:
    def __init__(
        self, config: NodeConfig, world: World, tasks: Tasks, quorum: Quorum, to_brokers: Dialler
    ) -> None:
        self.config, self.quorum = config, quorum
        self.clock, self.random = world.clock, world.random
        self._tasks, self._state, self._log = tasks, quorum.state, quorum.metadata_log
        self.probes = Probes(
            config, quorum.view, quorum.identity, to_brokers, tasks, self._fence_lost_brokers
        )
        self._session_timeout = config.broker_session_timeout_ms / 1000
        self._reign: Reign | None = None
        self._tasks.start(self._run())

    @property
    def reign(self) -> Reign | None:
        reign = self._reign
        return reign if reign is not None and reign.term is self._state.term else None

    async def decide(self, decision: Callable[[Reign], Outcome[Reply]]) -> Reply | None:
        """Return the reply, or None if this node is not the active controller to the end."""
        await self._state.changed.until(lambda: self.reign or not self._state.term)
        if (reign := self.reign) is None:
            return None
        outcome = decision(reign)
        self._write(reign, outcome.records)
        # Even a refusal waits: the state that it rests on might never commit.
        committed = await self._log.committed(reign.term, reign.image.end_offset)
        if not committed:
            Mark.Q8_DEPOSED_BEFORE_COMMIT.reach()
            return None
        return outcome.reply

    def _write(self, reign: Reign, records: Sequence[MetadataRecord]) -> None:
        if records:
            self._log.append(records)
            changes = Changes()
            for record in records:
                reign.image.replay(record, changes)

    async def _run(self) -> None:
        while True:
            await self._state.changed.until(lambda: self._state.term)
            term = self._state.term
            assert term is not None
            if await self._log.committed(term, term.start_offset + 1):
                await self._rule(term)

    async def _rule(self, term: Term) -> None:
        now = self.clock.now()
        image = self.quorum.view.image.copy()
        reign = Reign(term, image, {each: brokers.Session(now) for each in image.brokers}, now)
        self._reign = reign
        if image.cluster_id is None:
            self._write(reign, self._founding_records())
        self._state.changed.notify()
        if self.config.auto_leader_rebalance_enable:
            self._tasks.start(self._rebalance(reign))
        interval = self._session_timeout / CHECKS_PER_SESSION_TIMEOUT
        while self.reign is reign:
            self._fence_lost_brokers()
            self._write(reign, recovery.recover(image, reign.inquiries, self.clock.now()))
            await self._state.changed.until(lambda: self.reign is not reign, interval)
        self._reign = None

    async def _rebalance(self, reign: Reign) -> None:
        """E9."""
        interval = self.config.leader_imbalance_check_interval_seconds
        while not await self._state.changed.until(lambda: self.reign is not reign, interval):
            while self.reign is reign and (records := elections.rebalance(reign.image)):
                Mark.E9_REBALANCED.reach()
                self._write(reign, records)
                await self._log.committed(reign.term, reign.image.end_offset)

    def _founding_records(self) -> list[MetadataRecord]:
        """Q12, E11."""
        minimum = self.config.topic_defaults.min_insync_replicas
        return [
            ClusterCreated(id_text(new_id(self.random)), METADATA_VERSIONS[-1]),
            ClusterSettingsChanged({MIN_INSYNC_REPLICAS: str(minimum)}),
        ]

    def _fence_lost_brokers(self) -> None:
        """B5, B9: one batch for each, so that the last to leave an ISR is known."""
        if (reign := self.reign) is None:
            return
        checked_at, reign.checked_at = reign.checked_at, self.clock.now()
        if reign.checked_at - checked_at > self._session_timeout / 2:
            # This process was paused, and has yet to read the heartbeats that came meanwhile.
            for session in reign.sessions.values():
                session.heard_at = reign.checked_at
        for broker in list(reign.image.brokers.values()):
            if broker.fenced:
                continue
            silence = self.clock.now() - reign.sessions[broker.broker_id].heard_at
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
            records = brokers.deactivate(reign.image, broker.broker_id, fenced=True, cause=cause)
            self._write(reign, records)
