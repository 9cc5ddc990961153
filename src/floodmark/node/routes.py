"""The requests that a broker serves."""

from functools import partial

from floodmark.network.server import Route, route
from floodmark.node.context import Context
from floodmark.node.handlers import (
    create_topics,
    delete_records,
    delete_topics,
    describe_cluster,
    describe_configs,
    describe_log_dirs,
    describe_quorum,
    describe_topic_partitions,
    elect_leaders,
    find_coordinator,
    list_offsets,
    metadata,
    offset_for_leader_epoch,
)
from floodmark.node.handlers.controller_requests import forwarded_routes
from floodmark.node.handlers.fetch import FetchHandler
from floodmark.node.handlers.init_producer_id import InitProducerIdHandler
from floodmark.node.handlers.produce import ProduceHandler
from floodmark.protocol import messages


def broker_routes(context: Context) -> list[Route]:
    return [
        route(messages.PRODUCE, ProduceHandler(context)),
        route(messages.FETCH, FetchHandler(context)),
        route(messages.LIST_OFFSETS, partial(list_offsets.handle, context)),
        route(messages.METADATA, partial(metadata.handle, context)),
        route(messages.OFFSET_FOR_LEADER_EPOCH, partial(offset_for_leader_epoch.handle, context)),
        route(messages.INIT_PRODUCER_ID, InitProducerIdHandler(context)),
        route(messages.FIND_COORDINATOR, find_coordinator.handle),
        route(messages.CREATE_TOPICS, partial(create_topics.handle, context)),
        route(messages.DELETE_TOPICS, partial(delete_topics.handle, context)),
        route(messages.DESCRIBE_CLUSTER, partial(describe_cluster.handle, context)),
        route(messages.DESCRIBE_QUORUM, partial(describe_quorum.handle, context)),
        route(
            messages.DESCRIBE_TOPIC_PARTITIONS, partial(describe_topic_partitions.handle, context)
        ),
        route(messages.DESCRIBE_CONFIGS, partial(describe_configs.handle, context)),
        route(messages.LIST_CONFIG_RESOURCES, partial(describe_configs.list_resources, context)),
        route(messages.DESCRIBE_LOG_DIRS, partial(describe_log_dirs.handle, context)),
        route(messages.DELETE_RECORDS, partial(delete_records.handle, context)),
        route(messages.ELECT_LEADERS, partial(elect_leaders.handle, context)),
        *forwarded_routes(context),
    ]
