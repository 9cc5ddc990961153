"""The page's files, and the requests that it makes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Literal

from msgspec import DecodeError, Struct, convert, json
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from floodmark.client.errors import AuthorizationError, BrokerError, NotFound, RetriableError
from floodmark.cluster.faults import Faults
from floodmark.console.sources import Document, Sources
from floodmark.console.views import cluster, groups, record, records, schemas, topics
from floodmark.errors import FloodmarkError, UsageError
from floodmark.network.client import Unreachable

MAX_BODY_BYTES = 16 * 1024 * 1024
_STATUSES = {
    DecodeError: 400,
    UsageError: 400,
    AuthorizationError: 403,
    NotFound: 404,
    FloodmarkError: 503,
    BrokerError: 503,
    RetriableError: 503,
    Unreachable: 503,
}


class Fault(Struct):
    broker: int
    action: Literal["kill", "isolate", "restore"]


def application(sources: Sources, faults: Faults | None, read_only: bool) -> Starlette:
    def route(
        name: str,
        view: Callable[..., Awaitable[Document]],
        arguments: type | None = None,
        method: str = "GET",
        *,
        changes: bool = False,
    ) -> Route:
        async def answer(request: Request) -> Response:
            if changes and read_only:
                raise AuthorizationError("this console is read-only")
            given = [await _arguments(request, arguments)] if arguments else []
            document = await view(sources, *given)
            if changes:
                sources.cache.forget()
            return Response(json.encode(document), media_type="application/json")

        return Route(f"/api/{name}", answer, methods=[method])

    async def setup(_: Sources) -> Document:
        """This needs no broker, so that one can be restored when all are down."""
        options = sources.command_options
        return {"read_only": read_only, "options": options, **cluster.local_nodes(faults)}

    async def inject(_: Sources, fault: Fault) -> Document:
        if faults is None:
            raise NotFound("only the console of `floodmark up` can break brokers")
        await asyncio.to_thread(getattr(faults, fault.action), fault.broker)
        return {}

    routes = [
        route("setup", setup),
        route("cluster", cluster.summary),
        route("events", cluster.events),
        route("topics", topics.topic_list),
        route("topic", topics.topic, topics.Place),
        route("record", record.record, record.Place),
        route("groups", groups.group_list, groups.Filter),
        route("group", groups.group, groups.Name),
        route("subjects", schemas.subject_list),
        route("subject", schemas.subject, schemas.Version),
        route("search", records.search, records.Search, "POST"),
        route("preview-reset", groups.preview_reset, groups.Move, "POST"),
        route("reset", groups.reset, groups.Reset, "POST", changes=True),
        route("create-topic", topics.create, topics.NewTopic, "POST", changes=True),
        route("write", record.write, record.NewRecord, "POST", changes=True),
        route("fault", inject, Fault, "POST", changes=True),
        Mount("/", StaticFiles(packages=[("floodmark.console", "page")], html=True)),
    ]
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(_STATUSES, _failure))


async def _arguments(request: Request, kind: type) -> Any:
    if request.method != "POST":
        return convert(dict(request.query_params), kind, strict=False)
    length = request.headers.get("Content-Length", "")
    if not length.isdecimal() or int(length) > MAX_BODY_BYTES:
        raise UsageError(f"a request must state its length, of at most {MAX_BODY_BYTES:,} bytes")
    return json.decode(await request.body(), type=kind, strict=False)


async def _failure(_: Request, error: Exception) -> Response:
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return PlainTextResponse(str(error), status)
