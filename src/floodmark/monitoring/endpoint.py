"""Serves `/metrics` and `/health`. The node is read only on its own event loop."""

import asyncio
from collections.abc import Coroutine, Iterable
from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import Any, TypeVar

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.registry import Collector

from floodmark.monitoring.group_lag import group_metrics
from floodmark.monitoring.metrics import (
    broker_metrics,
    connection_metrics,
    controller_metrics,
    trouble,
)
from floodmark.monitoring.process import ProcessUsage
from floodmark.monitoring.requests import RequestTimes
from floodmark.node.node import Node
from floodmark.runtime.real.web import WebReply, plain, web_server
from floodmark.runtime.world import Address

TIMEOUT = 5.0

Result = TypeVar("Result")


class _Scrape(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics


def metrics_endpoint(node: Node, address: Address) -> AbstractContextManager[int]:
    loop, times = asyncio.get_running_loop(), RequestTimes(node.world.clock)
    node.middleware.append(times.timed)
    usage = ProcessUsage()

    async def read() -> list[Metric]:
        metrics = [*controller_metrics(node), connection_metrics(node), *usage.metrics()]
        if node.broker is not None and node.broker.serving and (context := node.broker.context):
            metrics += [*broker_metrics(context), *times.metrics(), *await group_metrics(context)]
        return metrics

    async def check() -> str | None:
        return trouble(node)

    def on_loop(work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, loop).result(TIMEOUT)

    def answer(path: str) -> WebReply:
        try:
            if path == "/metrics":
                return WebReply(generate_latest(_Scrape(on_loop(read()))), CONTENT_TYPE_PLAIN_0_0_4)
            if path != "/health":
                return plain(HTTPStatus.NOT_FOUND, "there are /metrics and /health")
            reason = on_loop(check())
        except TimeoutError:
            reason = "the node's event loop does not answer"
        return plain(HTTPStatus.SERVICE_UNAVAILABLE, reason) if reason else WebReply(b"ok\n")

    return web_server(address, answer)
