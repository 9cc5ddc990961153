"""The requests that a broker only passes on, and their answers when no controller is to be had."""

from collections.abc import Callable
from typing import Any

from floodmark.network.exchange import Exchange
from floodmark.network.routes import Route, route
from floodmark.node.context import Context
from floodmark.node.forwarding import NO_CONTROLLER
from floodmark.protocol import messages
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    alter_configs,
    create_partitions,
    incremental_alter_configs,
    update_features,
)
from floodmark.protocol.schema import Api, Request, Response

TIMED_OUT: dict[str, Any] = {
    "error_code": ErrorCode.REQUEST_TIMED_OUT,
    "error_message": NO_CONTROLLER,
}


def forwarded_routes(context: Context) -> list[Route]:
    def forwarded(
        api: Api[Request, Response],
        unanswered: Callable[[Request], Response] | None = None,
        *,
        changes: bool = True,
    ) -> Route:
        send = context.forwarder.change if changes else context.forwarder.forward

        async def handle(request: Request, _: Exchange) -> Response:
            if response := await send(api, request, getattr(request, "timeout_ms", 0)):
                return response
            return unanswered(request) if unanswered else api.response(**TIMED_OUT)

        return route(api, handle)

    async def change_features(
        request: update_features.UpdateFeaturesRequest, _: Exchange
    ) -> update_features.UpdateFeaturesResponse:
        response = await context.forwarder.change(update_features.API, request, request.timeout_ms)
        if response is None:
            return update_features.UpdateFeaturesResponse(**TIMED_OUT)
        if not response.error_code:
            # Older clients want a result for each, which the controller's version leaves out.
            response.results = [
                update_features.UpdatableFeatureResult(feature=each.feature, error_message=None)
                for each in request.feature_updates
            ]
        return response

    return [
        forwarded(messages.ALTER_PARTITION_REASSIGNMENTS),
        forwarded(messages.LIST_PARTITION_REASSIGNMENTS, changes=False),
        forwarded(messages.UNREGISTER_BROKER),
        route(update_features.API, change_features),
        forwarded(create_partitions.API, _no_partitions),
        forwarded(
            alter_configs.API,
            lambda request: alter_configs.AlterConfigsResponse(
                responses=_unchanged(alter_configs.AlterConfigsResourceResponse, request)
            ),
        ),
        forwarded(
            incremental_alter_configs.API,
            lambda request: incremental_alter_configs.IncrementalAlterConfigsResponse(
                responses=_unchanged(
                    incremental_alter_configs.AlterConfigsResourceResponse, request
                )
            ),
        ),
    ]


def _no_partitions(
    request: create_partitions.CreatePartitionsRequest,
) -> create_partitions.CreatePartitionsResponse:
    result = create_partitions.CreatePartitionsTopicResult
    return create_partitions.CreatePartitionsResponse(
        results=[result(name=topic.name, **TIMED_OUT) for topic in request.topics]
    )


def _unchanged(result: Callable[..., Response], request: Any) -> list[Response]:
    return [
        result(resource_type=each.resource_type, resource_name=each.resource_name, **TIMED_OUT)
        for each in request.resources
    ]
