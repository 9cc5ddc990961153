"""Creates topics on first use, the coordinators' own included."""

from collections.abc import Iterable

from floodmark.config.node import NodeConfig
from floodmark.metadata.names import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from floodmark.node.apis.common.topic_creation import create_topics
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.messages.create_topics import (
    CreatableTopic,
    CreatableTopicConfig,
    CreateTopicsRequest,
)

TIMEOUT_MS = 2000


async def create_missing(broker: BrokerContext, names: Iterable[str]) -> str | None:
    """Return why a topic could not be made, if one could not."""
    known = broker.image.topics_by_name
    if missing := [_wanted(broker.config, name) for name in names if name not in known]:
        request = CreateTopicsRequest(topics=missing, timeout_ms=TIMEOUT_MS)
        for result in (await create_topics(broker, request)).topics:
            if result.name not in broker.image.topics_by_name:
                return f"Topic {result.name} cannot be created. {result.error_message or ''}"
    return None


def _wanted(config: NodeConfig, name: str) -> CreatableTopic:
    settings: dict[str, object] = {"cleanup.policy": "compact"}
    if name == OFFSETS_TOPIC:
        size = config.offsets_topic_num_partitions, config.offsets_topic_replication_factor
        settings |= {
            "compression.type": "producer",
            "segment.bytes": config.offsets_topic_segment_bytes,
        }
    elif name == TRANSACTIONS_TOPIC:
        size = (
            config.transaction_state_log_num_partitions,
            config.transaction_state_log_replication_factor,
        )
        settings |= {
            "compression.type": "uncompressed",
            "min.insync.replicas": config.transaction_state_log_min_isr,
            "segment.bytes": config.transaction_state_log_segment_bytes,
            "unclean.leader.election.enable": "false",
        }
    else:
        size, settings = (-1, -1), {}
    return CreatableTopic(
        name=name,
        num_partitions=size[0],
        replication_factor=size[1],
        configs=[
            CreatableTopicConfig(name=key, value=str(value)) for key, value in settings.items()
        ],
    )
