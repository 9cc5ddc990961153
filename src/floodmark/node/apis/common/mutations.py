"""The quota on partitions that a client creates and deletes."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, cast

from floodmark.network.request_context import RequestContext
from floodmark.node.broker_context import BrokerContext
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.quotas import Quota
from floodmark.protocol.schema import Response

TIMER_SLACK = 0.01
"""A client that has waited as it was told may come back a moment early."""
EXCEEDED: dict[str, Any] = {
    "error_code": ErrorCode.THROTTLING_QUOTA_EXCEEDED,
    "error_message": "The client is over its controller_mutation_rate.",
}


async def within_quota(
    broker: BrokerContext,
    context: RequestContext,
    topics: Iterable[str | bytes],
    change: Callable[[], Awaitable[Response]],
    refusal: Callable[[], Response] | None,
) -> Response:
    """Without a `refusal`, which older versions lack, the change is made and the client waits."""
    if not context.is_metered:
        return await change()
    image, named = broker.image, set(topics)

    def partitions() -> int:
        found = (
            image.topics.get(each) if isinstance(each, bytes) else image.topics_by_name.get(each)
            for each in named
        )
        return sum(len(each.partitions) for each in found if each)

    if refusal and (wait := broker.quotas.charge(context, Quota.MUTATIONS, 0)) > TIMER_SLACK:
        response: Any = refusal()
    else:
        before, response = partitions(), await change()
        wait = broker.quotas.charge(context, Quota.MUTATIONS, abs(partitions() - before))
    if wait:
        response.throttle_time_ms = min(round(1000 * wait), 2**31 - 1)
        context.connection.mute(wait)
    return cast(Response, response)
