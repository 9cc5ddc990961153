"""The requests that a broker serves."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from floodmark.network.exchange import Exchange
from floodmark.network.routes import Route, route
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
    inspect,
    list_offsets,
    metadata,
    offset_for_leader_epoch,
    security,
)
from floodmark.node.handlers.controller_requests import forwarded_routes
from floodmark.node.handlers.fetch import FetchHandler
from floodmark.node.handlers.groups import administration, classic, commit, consumer, offset_fetch
from floodmark.node.handlers.produce import ProduceHandler
from floodmark.node.handlers.transactions import descriptions, lifecycle, markers, partitions
from floodmark.protocol import messages, private
from floodmark.protocol.schema import Api, Request, Response


def broker_routes(context: Context) -> list[Route]:
    def serve(
        api: Api[Request, Response],
        handler: Callable[[Context, Request, Exchange], Coroutine[Any, Any, Response]],
    ) -> Route:
        return route(api, partial(handler, context))

    return [
        route(messages.PRODUCE, ProduceHandler(context)),
        route(messages.FETCH, FetchHandler(context)),
        serve(messages.LIST_OFFSETS, list_offsets.handle),
        serve(messages.METADATA, metadata.handle),
        serve(messages.OFFSET_FOR_LEADER_EPOCH, offset_for_leader_epoch.handle),
        serve(messages.FIND_COORDINATOR, find_coordinator.handle),
        serve(messages.JOIN_GROUP, classic.join),
        serve(messages.SYNC_GROUP, classic.sync),
        serve(messages.HEARTBEAT, classic.heartbeat),
        serve(messages.LEAVE_GROUP, classic.leave),
        serve(messages.CONSUMER_GROUP_HEARTBEAT, consumer.heartbeat),
        serve(messages.CONSUMER_GROUP_DESCRIBE, consumer.describe),
        serve(messages.OFFSET_COMMIT, commit.commit),
        serve(messages.TXN_OFFSET_COMMIT, commit.commit_in_transaction),
        serve(messages.OFFSET_FETCH, offset_fetch.handle),
        serve(messages.OFFSET_DELETE, administration.delete_offsets),
        serve(messages.DESCRIBE_GROUPS, administration.describe),
        serve(messages.LIST_GROUPS, administration.list_all),
        serve(messages.DELETE_GROUPS, administration.delete),
        serve(messages.INIT_PRODUCER_ID, lifecycle.initialise),
        serve(messages.END_TXN, lifecycle.end),
        serve(messages.ADD_PARTITIONS_TO_TXN, partitions.add_partitions),
        serve(messages.ADD_OFFSETS_TO_TXN, partitions.add_offsets),
        serve(private.ENLIST, partitions.enlist),
        serve(messages.WRITE_TXN_MARKERS, markers.from_operator),
        serve(private.WRITE_MARKERS, markers.from_coordinator),
        serve(messages.DESCRIBE_PRODUCERS, descriptions.producers),
        serve(messages.DESCRIBE_TRANSACTIONS, descriptions.describe),
        serve(messages.LIST_TRANSACTIONS, descriptions.list_all),
        serve(messages.CREATE_TOPICS, create_topics.handle),
        serve(messages.DELETE_TOPICS, delete_topics.handle),
        serve(messages.DELETE_RECORDS, delete_records.handle),
        serve(messages.DESCRIBE_CLUSTER, describe_cluster.handle),
        serve(messages.DESCRIBE_QUORUM, describe_quorum.handle),
        serve(messages.DESCRIBE_TOPIC_PARTITIONS, describe_topic_partitions.handle),
        serve(messages.DESCRIBE_CONFIGS, describe_configs.handle),
        serve(messages.LIST_CONFIG_RESOURCES, describe_configs.list_resources),
        serve(messages.DESCRIBE_LOG_DIRS, describe_log_dirs.handle),
        serve(messages.ELECT_LEADERS, elect_leaders.handle),
        serve(messages.CREATE_ACLS, security.create),
        serve(messages.DELETE_ACLS, security.delete),
        serve(messages.DESCRIBE_ACLS, security.describe),
        serve(messages.ALTER_USER_SCRAM_CREDENTIALS, security.alter_users),
        serve(messages.DESCRIBE_USER_SCRAM_CREDENTIALS, security.describe_users),
        serve(private.INSPECT, inspect.handle),
        *forwarded_routes(context),
    ]
