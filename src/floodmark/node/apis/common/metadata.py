"""What the requests that describe brokers and topics share."""

from typing import Any

from floodmark.metadata.image import Image
from floodmark.metadata.names import check_topic_name
from floodmark.metadata.records import Broker
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Resource
from floodmark.protocol.errors import ApiError, ErrorCode


def narrow_topic_operations(rights: Rights, response: Any) -> None:
    for each in response.topics:
        offered = each.topic_authorized_operations
        each.topic_authorized_operations = rights.narrowed(offered, Resource.TOPIC, each.name or "")


def reachable_brokers(image: Image, listener_name: str) -> dict[int, Broker]:
    return {
        broker_id: registration
        for broker_id, registration in sorted(image.brokers.items())
        if not registration.fenced and listener_name in registration.endpoints
    }


def forwarding_broker(broker: BrokerContext, reachable: dict[int, Broker]) -> int:
    """The "controller" that clients are told of: any broker passes their requests on."""
    own = broker.config.node_id
    return own if own in reachable else min(reachable, default=-1)


def name_error(name: str) -> ErrorCode:
    try:
        check_topic_name(name)
    except ApiError as api_error:
        return api_error.code
    return ErrorCode.NONE
