"""The controller's requests: each is one decision."""

from collections.abc import Callable

from floodmark.controller import (
    acls,
    brokers,
    elections,
    features,
    growth,
    isr,
    reassignment,
    recovery,
    settings,
    topics,
    users,
)
from floodmark.controller.controller import Controller, Reign
from floodmark.controller.outcome import Outcome
from floodmark.metadata.image import Image
from floodmark.metadata.records import ProducerIdsAllocated
from floodmark.network.exchange import CloseConnection, Exchange
from floodmark.network.routes import Route, route
from floodmark.protocol import messages, private
from floodmark.protocol.errors import ErrorCode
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
        api: Api[Request, Response], decision: Callable[[Reign, Request], Outcome[Response]]
    ) -> Route:
        async def handle(request: Request, _: Exchange) -> Response:
            reply = await controller.decide(lambda reign: decision(reign, request))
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
        return decided(api, lambda reign, request: decision(reign.image, request))

    def elect(
        reign: Reign, request: elect_leaders.ElectLeadersRequest
    ) -> Outcome[elect_leaders.ElectLeadersResponse]:
        return elections.elect_leaders(
            reign.image, reign.inquiries, request, controller.clock.now()
        )

    async def raise_version(
        request: update_features.UpdateFeaturesRequest, _: Exchange
    ) -> update_features.UpdateFeaturesResponse:
        voters = await features.ask_voters(controller.quorum)
        reply = await controller.decide(
            lambda reign: features.update_features(reign.image, request, voters)
        )
        return reply or update_features.UpdateFeaturesResponse(error_code=ErrorCode.NOT_CONTROLLER)

    def register(
        reign: Reign, request: broker_registration.BrokerRegistrationRequest
    ) -> Outcome[broker_registration.BrokerRegistrationResponse]:
        outcome = brokers.register(reign.image, request)
        if outcome.records:
            reign.sessions[request.broker_id] = brokers.Session(controller.clock.now())
        elif outcome.reply.error_code == ErrorCode.DUPLICATE_BROKER_REGISTRATION:
            controller.probes.probe_again(request.broker_id)
        return outcome

    def report_logs(
        reign: Reign, request: private.ReportLogsRequest
    ) -> Outcome[private.ReportLogsResponse]:
        recovery.note_reports(reign.image, reign.inquiries, request)
        records = recovery.recover(reign.image, reign.inquiries, controller.clock.now())
        return Outcome(private.ReportLogsResponse(), records)

    return [
        decided(broker_registration.API, register),
        decided(
            broker_heartbeat.API,
            lambda reign, request: brokers.heartbeat(
                reign.image, reign.sessions, request, controller.clock.now()
            ),
        ),
        by_image(alter_partition.API, isr.alter_partitions),
        by_image(messages.ALTER_PARTITION_REASSIGNMENTS, reassignment.reassign),
        by_image(messages.LIST_PARTITION_REASSIGNMENTS, reassignment.list_reassignments),
        by_image(messages.CREATE_PARTITIONS, growth.create_partitions),
        by_image(messages.INCREMENTAL_ALTER_CONFIGS, settings.alter_settings),
        by_image(messages.ALTER_CONFIGS, settings.replace_settings),
        by_image(messages.UNREGISTER_BROKER, brokers.unregister),
        by_image(messages.CREATE_ACLS, acls.create),
        by_image(messages.DELETE_ACLS, acls.delete),
        by_image(messages.ALTER_USER_SCRAM_CREDENTIALS, users.alter_users),
        decided(elect_leaders.API, elect),
        route(update_features.API, raise_version),
        decided(private.REPORT_LOGS, report_logs),
        decided(allocate_producer_ids.API, _allocate_producer_ids),
        decided(
            create_topics.API,
            lambda reign, request: topics.create_topics(reign.image, request, config, random),
        ),
        decided(
            delete_topics.API,
            lambda reign, request: topics.delete_topics(reign.image, request, config),
        ),
    ]


def _allocate_producer_ids(
    reign: Reign, request: allocate_producer_ids.AllocateProducerIdsRequest
) -> Outcome[allocate_producer_ids.AllocateProducerIdsResponse]:
    response = allocate_producer_ids.AllocateProducerIdsResponse
    broker, start = reign.image.brokers.get(request.broker_id), reign.image.next_producer_id
    if broker is None or broker.epoch != request.broker_epoch:
        return Outcome(response(error_code=ErrorCode.STALE_BROKER_EPOCH))
    reply = response(producer_id_start=start, producer_id_len=PRODUCER_ID_BLOCK)
    return Outcome(reply, [ProducerIdsAllocated(start + PRODUCER_ID_BLOCK)])
