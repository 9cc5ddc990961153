"""What the requests that describe brokers and topics share."""

from typing import Any

from floodmark.metadata.image import Image
from floodmark.metadata.names import check_topic_name
from floodmark.metadata.records import Broker
from floodmark.node.context import Context
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Resource
from floodmark.protocol.errors import ErrorCode, Refusal


def narrow_topic_operations(rights: Rights, response: Any) -> None:
    for each in response.topics:
        offered = each.topic_authorized_operations
        each.topic_authorized_operations = rights.narrowed(offered, Resource.TOPIC, each.name or "")


def reachable_brokers(image: Image, listener_name: str) -> dict[int, Broker]:
    return {
        broker_id: broker
        for broker_id, broker in sorted(image.brokers.items())
        if not broker.fenced and listener_name in broker.endpoints
    }


def forwarding_broker(context: Context, reachable: dict[int, Broker]) -> int:
    """The "controller" that clients are told of: any broker passes their requests on."""
    own = context.config.node_id
    return own if own in reachable else min(reachable, default=-1)


def name_error(name: str) -> ErrorCode:
    try:
        check_topic_name(name)
    except Refusal as refusal:
        return refusal.code
    return ErrorCode.NONE
