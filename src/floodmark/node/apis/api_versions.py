"""ApiVersions. The list comes from the listener's routes, so it cannot promise more than works.

Anyone may send it, even before logging in.
"""

import re

from floodmark.metadata.features import finalized_features, supported_features
from floodmark.network.request_context import RequestContext
from floodmark.network.routes import Route, route
from floodmark.network.server import Server
from floodmark.node.node_context import NodeContext
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import PRODUCE
from floodmark.protocol.messages.api_versions import (
    API,
    ApiVersion,
    ApiVersionsRequest,
    ApiVersionsResponse,
    FinalizedFeatureKey,
    SupportedFeatureKey,
)
from floodmark.protocol.private import FIRST_PRIVATE_KEY

FIRST_VERSION_WITH_SOFTWARE = 3
SOFTWARE = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?")


def api_versions_route(server: Server, node: NodeContext) -> Route:
    async def handle(request: ApiVersionsRequest, context: RequestContext) -> ApiVersionsResponse:
        if error := _check(request, context.version, node):
            return ApiVersionsResponse(error_code=error)
        image = node.view.image
        return ApiVersionsResponse(
            supported_features=[
                SupportedFeatureKey(name=name, min_version=oldest, max_version=newest)
                for name, (oldest, newest) in supported_features().items()
            ],
            finalized_features_epoch=image.end_offset - 1,
            finalized_features=[
                FinalizedFeatureKey(name=name, min_version_level=level, max_version_level=level)
                for name, level in finalized_features(image).items()
                if image.cluster_id
            ],
            api_keys=[
                ApiVersion(
                    api_key=key,
                    # Older librdkafka stops compressing unless Produce is offered from version 0.
                    min_version=0 if each.api is PRODUCE else each.api.oldest,
                    max_version=each.api.newest,
                )
                for key, each in sorted(server.routes.items())
                if key < FIRST_PRIVATE_KEY
            ],
        )

    return route(API, handle)


def _check(request: ApiVersionsRequest, version: int, node: NodeContext) -> ErrorCode:
    software = (request.client_software_name, request.client_software_version)
    if version >= FIRST_VERSION_WITH_SOFTWARE and not all(map(SOFTWARE.fullmatch, software)):
        return ErrorCode.INVALID_REQUEST
    if (request.cluster_id is None) != (request.node_id == -1):
        return ErrorCode.INVALID_REQUEST
    if request.cluster_id is not None and (
        node.quorum.identity.is_foreign(request.cluster_id)
        or request.node_id != node.config.node_id
    ):
        # The client expected another node at this address.
        return ErrorCode.REBOOTSTRAP_REQUIRED
    return ErrorCode.NONE
