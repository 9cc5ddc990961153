"""Pairs requests with their handlers."""

from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from floodmark.network.request_context import RequestContext
from floodmark.protocol.schema import Api, Message, Request, Response


class Route(NamedTuple):
    api: Api[Any, Any]
    handler: Callable[[Any, RequestContext], Coroutine[Any, Any, Message | None]]


def route(
    api: Api[Request, Response],
    handler: Callable[[Request, RequestContext], Coroutine[Any, Any, Response | None]],
) -> Route:
    """Pair a request with its handler, which returns None to send no reply.

    A handler runs without a Task, from the moment its request is whole. It must store or copy
    any records that it needs before its first await, since the receive buffer is reused.
    """
    return Route(api, handler)
