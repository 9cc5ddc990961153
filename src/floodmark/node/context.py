"""What request handlers work with."""

from functools import partial

from floodmark.coordination.peers import Peers
from floodmark.coordination.shards import Shards
from floodmark.groups.coordinator import GroupShard
from floodmark.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from floodmark.node.forwarding import Forwarder
from floodmark.protocol.compression import Decompressor
from floodmark.protocol.messages import allocate_producer_ids
from floodmark.raft.quorum import Quorum
from floodmark.replication.manager import ReplicaManager
from floodmark.transactions.coordinator import TransactionShard
from floodmark.transactions.producer_ids import ProducerIds

ALLOCATION_TIMEOUT_MS = 5000


class Context:
    def __init__(self, quorum: Quorum, replicas: ReplicaManager) -> None:
        self.world = quorum.world
        self.config = quorum.config
        self.view = quorum.view
        self.image = replicas.image
        self.replicas = replicas
        self.forwarder = Forwarder(quorum, replicas.host.tasks, replicas)
        self.peers = Peers(quorum, replicas.host.tasks)
        self.decompressor = Decompressor()
        self.producer_ids = ProducerIds(self._allocate_producer_ids)
        random = self.world.random
        self.groups = Shards(
            replicas,
            OFFSETS_TOPIC,
            partial(GroupShard, random=random, authorizer=self.view.authorizer),
        )
        self.transactions = Shards(
            replicas,
            TRANSACTIONS_TOPIC,
            partial(TransactionShard, random=random, peers=self.peers, ids=self.producer_ids),
        )

    async def _allocate_producer_ids(
        self,
    ) -> allocate_producer_ids.AllocateProducerIdsResponse | None:
        request = allocate_producer_ids.AllocateProducerIdsRequest(
            broker_id=self.config.node_id, broker_epoch=self.replicas.host.broker_epoch
        )
        return await self.forwarder.forward(
            allocate_producer_ids.API, request, ALLOCATION_TIMEOUT_MS
        )
