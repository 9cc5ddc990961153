"""The chain that a broker's requests go through: authorization, middleware, and the handler.

It is put together when a listener opens. A step that a cluster does not need is left out then, and
so costs nothing for each request.
"""

import logging
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias

from floodmark.metadata.view import MetadataView
from floodmark.network.request_context import RequestContext
from floodmark.network.routes import Route, route
from floodmark.node.authorization import Authorization
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.schema import Api, Request, Response
from floodmark.runtime.limited_log import LimitedLog

Middleware: TypeAlias = Callable[[Route], Route]
"""Stands around a handler, to time it or to inject a fault. It sees only what was authorized."""


@dataclass(frozen=True, slots=True)
class ApiHandler(Generic[Request, Response]):
    api: Api[Request, Response]
    authorize: Authorization
    handle: Callable[[BrokerContext, Request, RequestContext], Coroutine[Any, Any, Response | None]]


class Chain:
    def __init__(self, view: MetadataView, middleware: Sequence[Middleware] = ()) -> None:
        self._view, self._middleware = view, middleware
        self._denials = LimitedLog("floodmark.authorizer", logging.INFO)

    def route_for(self, broker: BrokerContext, handler: ApiHandler[Any, Any]) -> Route:
        inner = route(handler.api, partial(handler.handle, broker))
        for wrap in self._middleware:
            inner = wrap(inner)
        return self.authorized(inner, handler.authorize)

    def authorized(self, inner: Route, authorize: Authorization) -> Route:
        if self._view.image.node_file.authorizer_class_name is None:
            return inner

        async def handle(request: Any, context: RequestContext) -> Any:
            rights = Rights(self._view, context, self._denials)
            return await authorize(rights, request, lambda allowed: inner.handler(allowed, context))

        return inner._replace(handler=handle)
