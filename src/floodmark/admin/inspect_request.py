"""Sends Floodmark's own Inspect request, to a broker that shows that it is one of ours."""

from contextlib import suppress

from floodmark.client.connections import Connections
from floodmark.metadata.records import METADATA_VERSION_FEATURE
from floodmark.network.client import Unreachable
from floodmark.protocol.messages import api_versions
from floodmark.protocol.private import INSPECT, InspectRequest, InspectResponse
from floodmark.runtime.world import Address

_WITH_FEATURES = 3


async def inspect_broker(
    connections: Connections, address: Address, request: InspectRequest, timeout: float
) -> InspectResponse | None:
    greeting = api_versions.ApiVersionsRequest(
        client_software_name="floodmark", client_software_version="0"
    )
    with suppress(Unreachable):
        offer = await connections.request_at(
            address, api_versions.API, greeting, timeout, _WITH_FEATURES
        )
        if any(each.name == METADATA_VERSION_FEATURE for each in offer.supported_features):
            reply = await connections.request_at(address, INSPECT, request, timeout)
            return None if reply.error_code else reply
    return None
