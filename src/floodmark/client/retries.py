"""Asks again while the cluster is between two states."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from floodmark.client.errors import ClusterUnreachable, RetriableError
from floodmark.errors import FloodmarkError
from floodmark.network.client import Unreachable
from floodmark.runtime.tasks import Backoff

REQUEST_TIMEOUT = 10.0
Result = TypeVar("Result")


async def with_retries(
    attempt: Callable[[], Awaitable[Result]], timeout: float, *, through_outage: bool = False
) -> Result:
    loop, backoff = asyncio.get_running_loop(), Backoff(0.005, 0.2)
    deadline = loop.time() + timeout
    while True:
        try:
            return await attempt()
        except (RetriableError, Unreachable, ClusterUnreachable) as error:
            if isinstance(error, ClusterUnreachable) and not through_outage:
                raise
            if loop.time() >= deadline:
                raise FloodmarkError(f"gave up after {timeout:g} s: {error}") from None
        await asyncio.sleep(backoff.next())
