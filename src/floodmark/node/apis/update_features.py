"""UpdateFeatures. The controller decides."""

from floodmark.network.request_context import RequestContext
from floodmark.node.apis.chain import ApiHandler
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import authorize_cluster
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.acls import Operation
from floodmark.protocol.messages.update_features import (
    API,
    UpdatableFeatureResult,
    UpdateFeaturesRequest,
    UpdateFeaturesResponse,
)

authorize = authorize_cluster(Operation.ALTER)


async def handle(
    broker: BrokerContext, request: UpdateFeaturesRequest, _: RequestContext
) -> UpdateFeaturesResponse:
    response = await broker.forwarder.change(API, request, request.timeout_ms)
    if response is None:
        return UpdateFeaturesResponse(**TIMED_OUT)
    if not response.error_code:
        # Older clients want a result for each, which the controller's version leaves out.
        response.results = [
            UpdatableFeatureResult(feature=each.feature, error_message=None)
            for each in request.feature_updates
        ]
    return response


HANDLER = ApiHandler(API, authorize, handle)
