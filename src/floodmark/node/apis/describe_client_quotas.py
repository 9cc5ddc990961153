"""DescribeClientQuotas: the quotas of the users and client ids that a filter takes."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.authorization import authorize_request
from floodmark.node.broker_context import MetadataReader
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.describe_client_quotas import (
    API,
    DescribeClientQuotasRequest,
    DescribeClientQuotasResponse,
    EntityData,
    EntryData,
    ValueData,
)
from floodmark.protocol.quotas import CLIENT_ID, USER, Entity

EXACT, DEFAULT, ANY = range(3)
ADDRESS = "ip"
"""Kafka's tools ask for it too. There are no such quotas here."""

authorize = authorize_request(
    lambda rights, _: rights.cluster(Operation.DESCRIBE_CONFIGS), entries=None
)


async def handle(
    node: MetadataReader, request: DescribeClientQuotasRequest, _: RequestContext
) -> DescribeClientQuotasResponse:
    if error := _check(request):
        message = (
            "A filter names user and client-id at most once each, with a name only for an exact "
            "match."
        )
        return DescribeClientQuotasResponse(error_code=error, error_message=message, entries=None)
    entries = [
        EntryData(
            entity=[EntityData(entity_type=kind, entity_name=name) for kind, name in entity],
            values=[ValueData(key=key, value=value) for key, value in values.items()],
        )
        for entity, values in node.image.quotas.items()
        if _takes(request, entity)
    ]
    return DescribeClientQuotasResponse(entries=entries)


def _check(request: DescribeClientQuotasRequest) -> ErrorCode:
    types = [each.entity_type for each in request.components]
    if "" in types or len(set(types)) < len(types) or (ADDRESS in types and len(types) > 1):
        return ErrorCode.INVALID_REQUEST
    if not set(types) <= {USER, CLIENT_ID, ADDRESS}:
        return ErrorCode.UNSUPPORTED_VERSION
    for each in request.components:
        if each.match_type not in (EXACT, DEFAULT, ANY) or (each.match_type == EXACT) == (
            each.match is None
        ):
            return ErrorCode.INVALID_REQUEST
    return ErrorCode.NONE


def _takes(request: DescribeClientQuotasRequest, entity: Entity) -> bool:
    names = dict(entity)
    return (not request.strict or len(names) == len(request.components)) and all(
        each.entity_type in names
        and (each.match_type == ANY or each.match == names[each.entity_type])
        for each in request.components
    )


HANDLER = ApiHandler(API, authorize, handle)
