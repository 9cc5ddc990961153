"""AlterClientQuotas. The controller decides."""

from floodmark.controller.quotas import result_for
from floodmark.metadata.features import version_problem
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_each
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages.alter_client_quotas import (
    API,
    AlterClientQuotasRequest,
    AlterClientQuotasResponse,
)

authorize = authorize_each(
    "entries",
    "entries",
    lambda rights, *_: rights.cluster(Operation.ALTER_CONFIGS),
    lambda entry, error: result_for(entry, error, None),
)


async def handle(
    broker: BrokerContext, request: AlterClientQuotasRequest, _: RequestContext
) -> AlterClientQuotasResponse:
    if problem := version_problem(broker.image, 2, "Quotas"):
        # A controller of an older release would not know the request.
        refused = [
            result_for(each, ErrorCode.UNSUPPORTED_VERSION, problem) for each in request.entries
        ]
        return AlterClientQuotasResponse(entries=refused)
    response = await broker.forwarder.change(API, request)
    return response or AlterClientQuotasResponse(
        entries=[result_for(each, **TIMED_OUT) for each in request.entries]
    )


HANDLER = ApiHandler(API, authorize, handle)
