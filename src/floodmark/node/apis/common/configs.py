"""What the requests about settings share."""

from collections.abc import Callable
from typing import Any

from floodmark.config.describe import ResourceType
from floodmark.node.apis.common.forwarded import TIMED_OUT
from floodmark.node.authorization import Authorization, authorize_each
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.schema import Message, Response


def authorize_resources(
    operation: Operation, results: str, result: Callable[..., Message]
) -> Authorization:
    def check(rights: Rights, _: object, resource: Any) -> ErrorCode:
        if resource.resource_type == ResourceType.TOPIC:
            return rights.topic(operation, resource.resource_name)
        if resource.resource_type == ResourceType.GROUP:
            return rights.group(operation, resource.resource_name)
        return rights.cluster(operation)

    def refusal(resource: Any, error: ErrorCode) -> Message:
        return result(
            resource_type=resource.resource_type,
            resource_name=resource.resource_name,
            error_code=error,
            error_message=None,
        )

    return authorize_each("resources", results, check, refusal)


def timed_out_results(result: Callable[..., Response], request: Any) -> list[Response]:
    return [
        result(resource_type=each.resource_type, resource_name=each.resource_name, **TIMED_OUT)
        for each in request.resources
    ]
