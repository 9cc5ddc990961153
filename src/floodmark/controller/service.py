"""The controller's requests, each paired with its decision.

Only the active controller answers. Any other voter says NOT_CONTROLLER, or closes the connection
if the reply has no place for that, and the broker asks again.
"""

from collections.abc import Awaitable, Callable

from floodmark.controller import (
    acls,
    brokers,
    create_partitions,
    elections,
    features,
    isr,
    quotas,
    reassignment,
    settings,
    stepping_down,
    topics,
    unclean_recovery,
    users,
    voters,
)
from floodmark.controller.controller import ActiveState, Controller
from floodmark.controller.outcome import Outcome
from floodmark.metadata.image import Image
from floodmark.metadata.records import ProducerIdsAllocated
from floodmark.network.request_context import CloseConnection, RequestContext
from floodmark.network.routes import Route, route
from floodmark.protocol import messages, private
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages import (
    allocate_producer_ids,
    alter_partition,
    broker_heartbeat,
    broker_registration,
    create_topics,
    delete_topics,
    elect_leaders,
    update_features,
)
from floodmark.protocol.schema import Api, Request, Response

PRODUCER_ID_BLOCK = 1000


def controller_routes(controller: Controller) -> list[Route]:
    config, random = controller.config, controller.random

    def decided(
        api: Api[Request, Response], decision: Callable[[ActiveState, Request], Outcome[Response]]
    ) -> Route:
        async def handle(request: Request, _: RequestContext) -> Response:
            reply = await controller.decide(lambda active: decision(active, request))
            if reply is not None:
                return reply
            if "error_code" not in api.response.__struct_fields__:
                # Only brokers ask here, and on a closed connection they try the next leader.
                raise CloseConnection
            return api.response(error_code=ErrorCode.NOT_CONTROLLER)

        return route(api, handle)

    def by_image(
        api: Api[Request, Response], decision: Callable[[Image, Request], Outcome[Response]]
    ) -> Route:
        return decided(api, lambda active, request: decision(active.image, request))

    def changing_voters(
        api: Api[Request, Response], change: Callable[[Controller, Request], Awaitable[None]]
    ) -> Route:
        async def handle(request: Request, _: RequestContext) -> Response:
            try:
                await change(controller, request)
            except ApiError as refusal:
                return api.response(error_code=refusal.code, error_message=refusal.message)
            return api.response(error_message=None)

        return route(api, handle)

    def elect(
        active: ActiveState, request: elect_leaders.ElectLeadersRequest
    ) -> Outcome[elect_leaders.ElectLeadersResponse]:
        return elections.elect_leaders(
            active.image, active.log_reports, request, controller.clock.now()
        )

    async def raise_version(
        request: update_features.UpdateFeaturesRequest, _: RequestContext
    ) -> update_features.UpdateFeaturesResponse:
        versions = await features.ask_voters(controller.quorum)
        reply = await controller.decide(
            lambda active: features.update_features(active.image, request, versions)
        )
        return reply or update_features.UpdateFeaturesResponse(error_code=ErrorCode.NOT_CONTROLLER)

    def register(
        active: ActiveState, request: broker_registration.BrokerRegistrationRequest
    ) -> Outcome[broker_registration.BrokerRegistrationResponse]:
        outcome = brokers.register(active.image, request)
        if outcome.records:
            active.sessions[request.broker_id] = brokers.HeartbeatState(controller.clock.now())
        elif outcome.reply.error_code == ErrorCode.DUPLICATE_BROKER_REGISTRATION:
            controller.probes.probe_again(request.broker_id)
        return outcome

    def report_logs(
        active: ActiveState, request: private.ReportLogsRequest
    ) -> Outcome[private.ReportLogsResponse]:
        unclean_recovery.note_reports(active.image, active.log_reports, request)
        records = unclean_recovery.recover(active.image, active.log_reports, controller.clock.now())
        return Outcome(private.ReportLogsResponse(), records)

    return [
        decided(broker_registration.API, register),
        decided(
            broker_heartbeat.API,
            lambda active, request: brokers.heartbeat(
                active.image, active.sessions, request, controller.clock.now()
            ),
        ),
        by_image(alter_partition.API, isr.alter_partitions),
        by_image(messages.ALTER_PARTITION_REASSIGNMENTS, reassignment.reassign),
        by_image(messages.LIST_PARTITION_REASSIGNMENTS, reassignment.list_reassignments),
        by_image(messages.CREATE_PARTITIONS, create_partitions.create_partitions),
        by_image(messages.INCREMENTAL_ALTER_CONFIGS, settings.alter_settings),
        by_image(messages.ALTER_CONFIGS, settings.replace_settings),
        by_image(messages.UNREGISTER_BROKER, brokers.unregister),
        by_image(messages.CREATE_ACLS, acls.create),
        by_image(messages.DELETE_ACLS, acls.delete),
        by_image(messages.ALTER_USER_SCRAM_CREDENTIALS, users.alter_users),
        by_image(messages.ALTER_CLIENT_QUOTAS, quotas.alter_quotas),
        by_image(private.STEP_DOWN, stepping_down.step_down),
        changing_voters(messages.ADD_RAFT_VOTER, voters.add_voter),
        changing_voters(messages.REMOVE_RAFT_VOTER, voters.remove_voter),
        decided(elect_leaders.API, elect),
        route(update_features.API, raise_version),
        decided(private.REPORT_LOGS, report_logs),
        decided(allocate_producer_ids.API, _allocate_producer_ids),
        decided(
            create_topics.API,
            lambda active, request: topics.create_topics(active.image, request, config, random),
        ),
        decided(
            delete_topics.API,
            lambda active, request: topics.delete_topics(active.image, request, config),
        ),
    ]


def _allocate_producer_ids(
    active: ActiveState, request: allocate_producer_ids.AllocateProducerIdsRequest
) -> Outcome[allocate_producer_ids.AllocateProducerIdsResponse]:
    response = allocate_producer_ids.AllocateProducerIdsResponse
    broker, start = active.image.brokers.get(request.broker_id), active.image.next_producer_id
    if broker is None or broker.epoch != request.broker_epoch:
        return Outcome(response(error_code=ErrorCode.STALE_BROKER_EPOCH))
    reply = response(producer_id_start=start, producer_id_len=PRODUCER_ID_BLOCK)
    return Outcome(reply, [ProducerIdsAllocated(start + PRODUCER_ID_BLOCK)])
