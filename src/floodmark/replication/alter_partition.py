"""Carries leaders' ISR proposals to the controller, and its answers back.

A leader goes back to its old ISR only when the answer proves that no copy of the proposal can ever
succeed. After any other refusal, or none, it goes on waiting for the members of both, since the
controller may have accepted an earlier copy (I8-I10).
"""

import asyncio
from collections import defaultdict

from floodmark.config.node import NodeConfig
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.messages import alter_partition
from floodmark.raft.channel import ControllerChannel
from floodmark.replication.leadership import Proposal
from floodmark.replication.metrics import ReplicaMetrics
from floodmark.replication.replica import Replica
from floodmark.runtime.marks import Mark
from floodmark.runtime.tasks import Signal, Tasks

RETRY_DELAY = 0.05
MAX_PER_REQUEST = 500
NOT_RETRIABLE = (
    ErrorCode.FENCED_LEADER_EPOCH,
    ErrorCode.INVALID_UPDATE_VERSION,
    ErrorCode.INVALID_REQUEST,
    ErrorCode.UNKNOWN_TOPIC_ID,
    ErrorCode.UNKNOWN_TOPIC_OR_PARTITION,
    ErrorCode.NEW_LEADER_ELECTED,
)


def _pending(replica: Replica) -> Proposal | None:
    return replica.leadership.proposal if replica.leadership else None


def _count(
    metrics: ReplicaMetrics,
    proposal: Proposal,
    answer: alter_partition.ResponsePartitionData | None,
) -> None:
    """M3. The metadata may bring the new ISR before the answer does."""
    if answer is None or answer.error_code:
        metrics.failed_isr_updates += 1
    else:
        metrics.isr_expansions += proposal.growth > 0
        metrics.isr_shrinks += proposal.growth < 0


class AlterPartitionSender:
    def __init__(
        self, config: NodeConfig, channel: ControllerChannel, tasks: Tasks, broker_epoch: int
    ) -> None:
        self._broker_id = config.node_id
        self.broker_epoch = broker_epoch
        self._channel = channel
        self._queued: dict[Replica, None] = {}
        self._wakeup = Signal()
        tasks.start(self._run())

    def submit(self, replica: Replica) -> None:
        self._queued[replica] = None
        self._wakeup.notify()

    async def _run(self) -> None:
        while True:
            await self._wakeup.until(lambda: self._queued)
            sent = {}
            for replica in list(self._queued)[:MAX_PER_REQUEST]:
                del self._queued[replica]
                if proposal := _pending(replica):
                    sent[replica.key] = (replica, proposal)
            answers = await self._send(sent) if sent else {}
            for key, (replica, proposal) in sent.items():
                _count(replica.host.metrics, proposal, answers.get(key))
            again = [
                replica
                for key, (replica, proposal) in sent.items()
                if _pending(replica) is proposal and not handle_reply(replica, answers.get(key))
            ]
            if again:
                self._queued.update(dict.fromkeys(again))
                await asyncio.sleep(RETRY_DELAY)

    async def _send(
        self, sent: dict[PartitionKey, tuple[Replica, Proposal]]
    ) -> dict[PartitionKey, alter_partition.ResponsePartitionData]:
        by_topic = defaultdict(list)
        for (topic_id, index), (_, proposal) in sent.items():
            members = [
                alter_partition.BrokerState(broker_id=broker_id, broker_epoch=epoch)
                for broker_id, epoch in proposal.broker_epochs.items()
            ]
            by_topic[topic_id].append(
                alter_partition.RequestPartitionData(
                    partition_index=index,
                    leader_epoch=proposal.leader_epoch,
                    partition_epoch=proposal.partition_epoch,
                    new_isr_with_epochs=members,
                )
            )
        request = alter_partition.AlterPartitionRequest(
            broker_id=self._broker_id,
            broker_epoch=self.broker_epoch,
            topics=[
                alter_partition.RequestTopicData(topic_id=topic_id, partitions=partitions)
                for topic_id, partitions in by_topic.items()
            ],
        )
        timeout = self._channel.request_timeout
        try:
            response = await self._channel.request(alter_partition.API, request, timeout)
        except Unreachable:
            return {}
        return {
            (topic.topic_id, answer.partition_index): answer
            for topic in response.topics
            for answer in topic.partitions
        }


def handle_reply(replica: Replica, answer: alter_partition.ResponsePartitionData | None) -> bool:
    """Act on the answer to the pending proposal. Return False if it must be sent again."""
    assert replica.leadership is not None
    if answer is None:
        return False
    if answer.error_code == ErrorCode.INELIGIBLE_REPLICA:
        Mark.I9_ROLLED_BACK.reach()
        replica.leadership.roll_back()
        replica.advance_high_watermark()
    elif answer.error_code:
        # An earlier copy may have got through, so both ISRs count until the metadata says which.
        Mark.I10_OUTCOME_UNKNOWN.reach()
        return answer.error_code in NOT_RETRIABLE
    elif (
        answer.leader_epoch == replica.partition.leader_epoch
        and answer.partition_epoch > replica.partition.partition_epoch
    ):
        replica.install_isr(tuple(answer.isr), answer.partition_epoch)
    return True
