"""The usual ways to authorize a request, and to reply when a right is lacking.

An authorization stands before a handler. It may answer by itself, pass on a part of the request,
or take from the reply what the sender may not see.
"""

from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from floodmark.network.request_context import CloseConnection
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.schema import Message

Proceed: TypeAlias = Callable[[Any], Awaitable[Any]]

Authorization: TypeAlias = Callable[[Rights, Any, Proceed], Awaitable[Any]]


def authorize_request(check: Callable[[Rights, Any], ErrorCode], **fields: object) -> Authorization:
    """Refuse the request with one error, in a reply that also has these fields."""

    async def authorize(rights: Rights, request: Any, proceed: Proceed) -> Any:
        if not (error := check(rights, request)):
            return await proceed(request)
        response = rights.context.api.response
        if "error_code" not in response.__struct_fields__:
            raise CloseConnection
        return response(error_code=error, **fields)

    return authorize


def authorize_cluster(operation: Operation) -> Authorization:
    return authorize_request(lambda rights, _: rights.cluster(operation))


def authorize_each(
    items: str,
    results: str,
    check: Callable[[Rights, Any, Any], ErrorCode],
    refusal: Callable[[Any, ErrorCode], Message],
) -> Authorization:
    """Pass on the allowed items of a request's field, and add a result for each of the others."""

    async def authorize(rights: Rights, request: Any, proceed: Proceed) -> Any:
        judged = [(item, check(rights, request, item)) for item in getattr(request, items) or ()]
        if not (refused := [refusal(item, error) for item, error in judged if error]):
            return await proceed(request)
        setattr(request, items, allowed := [item for item, error in judged if not error])
        response = await proceed(request) if allowed else rights.context.api.response()
        if response is None or getattr(request, "acks", None) == 0:
            # Its sender reads no reply.
            raise CloseConnection
        setattr(response, results, [*getattr(response, results), *refused])
        return response

    return authorize


def filter_response(trim: Callable[[Rights, Any], None]) -> Authorization:
    """Let anyone ask, and take from the reply what the sender may not see."""

    async def authorize(rights: Rights, request: Any, proceed: Proceed) -> Any:
        trim(rights, response := await proceed(request))
        return response

    return authorize


def combined(outer: Authorization, inner: Authorization) -> Authorization:
    return lambda rights, request, proceed: outer(
        rights, request, lambda passed: inner(rights, passed, proceed)
    )


def reference_of(rights: Rights, topic: Any, first_version_by_id: int) -> str | bytes:
    """Return what the handler will look the topic up by."""
    reference: str | bytes = (
        topic.topic_id if rights.context.version >= first_version_by_id else topic.name
    )
    return reference
