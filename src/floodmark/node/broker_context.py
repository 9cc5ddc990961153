"""What request handlers work with: the parts of a broker that serves."""

from functools import partial
from typing import Protocol

from floodmark.config.node import NodeConfig
from floodmark.coordination.shards import Shards
from floodmark.groups.coordinator import GroupShard
from floodmark.groups.share.sessions import ShareSessions
from floodmark.metadata.image import Image
from floodmark.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from floodmark.node.described_topics import DescribedTopics
from floodmark.node.forwarding import Forwarder
from floodmark.node.node_context import NodeContext
from floodmark.node.quotas import Quotas
from floodmark.protocol.compression import Decompressor
from floodmark.protocol.messages import allocate_producer_ids
from floodmark.replication.fetch_sessions import FetchSessionCache
from floodmark.replication.manager import ReplicaManager
from floodmark.replication.peers import Peers
from floodmark.replication.refused_batches import RefusedBatches
from floodmark.transactions.coordinator import TransactionShard
from floodmark.transactions.producer_ids import ProducerIds

ALLOCATION_TIMEOUT_MS = 5000


class MetadataReader(Protocol):
    """All that some handlers need, so that a controller can serve them too."""

    @property
    def image(self) -> Image: ...

    @property
    def config(self) -> NodeConfig: ...


class BrokerContext:
    def __init__(self, node: NodeContext, replicas: ReplicaManager) -> None:
        self.world = node.world
        self.config = node.config
        self.view = node.view
        self.image = replicas.image
        self.replicas = replicas
        tasks = replicas.host.tasks
        self.forwarder = Forwarder(
            node.world.clock, node.view, node.quorum.channel(tasks), tasks, replicas
        )
        self.peers = Peers(node.view, node.to_brokers, tasks)
        self.decompressor = Decompressor(on_the_loop=True)
        self.follower_heard_at = node.world.clock.now()
        self.described_topics = DescribedTopics(self.image)
        self.producer_ids = ProducerIds(self._allocate_producer_ids)
        random = self.world.random
        self.refused_batches = RefusedBatches()
        self.fetch_sessions = FetchSessionCache(
            self.config.max_incremental_fetch_session_cache_slots, random
        )
        self.groups = Shards(
            replicas,
            OFFSETS_TOPIC,
            partial(GroupShard, random=random, authorizer=self.view.authorizer),
        )
        producers = Peers(node.view, node.to_brokers, tasks)
        self.shares = ShareSessions(replicas, self.peers, producers, node.world.workers)
        self.quotas = Quotas(self.image, node.world.clock)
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
