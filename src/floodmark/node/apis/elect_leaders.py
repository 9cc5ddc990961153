"""ElectLeaders. The controller decides, and the reply waits for an unclean election (E10)."""

from typing import Any

from floodmark.controller.elections import UNCLEAN
from floodmark.metadata.records import NO_LEADER
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.acls import may_alter_cluster
from floodmark.node.authorization import Proceed
from floodmark.node.broker_context import BrokerContext
from floodmark.node.forwarding import DEFAULT_TIMEOUT, NO_CONTROLLER
from floodmark.node.rights import Rights
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.elect_leaders import (
    API,
    ElectLeadersRequest,
    ElectLeadersResponse,
    PartitionResult,
    ReplicaElectionResult,
    TopicPartitions,
)

REMINDER_INTERVAL = 1.0


async def authorize(rights: Rights, request: Any, proceed: Proceed) -> Any:
    error = may_alter_cluster(rights)
    return _error_response(request, error, None) if error else await proceed(request)


async def handle(
    broker: BrokerContext, request: ElectLeadersRequest, _: RequestContext
) -> ElectLeadersResponse:
    clock = broker.world.clock
    deadline = clock.now() + (max(request.timeout_ms, 0) / 1000 or DEFAULT_TIMEOUT)
    response = await broker.forwarder.change(API, request, request.timeout_ms)
    if response is None:
        return _error_response(request, ErrorCode.REQUEST_TIMED_OUT, NO_CONTROLLER)

    def undecided() -> list[tuple[str, PartitionResult]]:
        return [
            (topic.topic, result)
            for topic in response.replica_election_results
            for result in topic.partition_result
            if not result.error_code
            and (known := broker.image.topics_by_name.get(topic.topic))
            and (partition := broker.image.partition((known.topic_id, result.partition_id)))
            and partition.leader == NO_LEADER
        ]

    while request.election_type == UNCLEAN and undecided():
        await broker.forwarder.until_visible(lambda: not undecided(), REMINDER_INTERVAL)
        if clock.now() >= deadline:
            for _name, result in undecided():
                result.error_code = ErrorCode.REQUEST_TIMED_OUT
                result.error_message = "The replicas have not all reported their logs yet."
        elif left := undecided():
            # The controller forgets the wish soon, and a new one has never heard of it.
            reminder = ElectLeadersRequest(
                election_type=UNCLEAN,
                topic_partitions=[
                    TopicPartitions(topic=name, partitions=[each.partition_id])
                    for name, each in left
                ],
            )
            await broker.forwarder.forward(API, reminder, round(1000 * REMINDER_INTERVAL))
    return response


def _error_response(
    request: ElectLeadersRequest, error: ErrorCode, reason: str | None
) -> ElectLeadersResponse:
    return ElectLeadersResponse(
        error_code=error,
        replica_election_results=[
            ReplicaElectionResult(
                topic=topic.topic,
                partition_result=[
                    PartitionResult(partition_id=index, error_code=error, error_message=reason)
                    for index in topic.partitions
                ],
            )
            for topic in request.topic_partitions or ()
        ],
    )


HANDLER = ApiHandler(API, authorize, handle)
