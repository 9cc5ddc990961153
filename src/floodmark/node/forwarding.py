"""Passes clients' requests on to the active controller."""

import asyncio
from collections.abc import Callable

from floodmark.network.client import Unreachable
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.schema import Api, Request, Response
from floodmark.raft.channel import ControllerChannel
from floodmark.raft.quorum import Quorum
from floodmark.replication.manager import ReplicaManager
from floodmark.runtime.tasks import Backoff, Tasks

DEFAULT_TIMEOUT = 30.0
VISIBILITY_TIMEOUT = 5.0


class Forwarder:
    def __init__(self, quorum: Quorum, tasks: Tasks, replicas: ReplicaManager) -> None:
        self._quorum = quorum
        self._replicas = replicas
        self._channel = ControllerChannel(quorum, tasks)

    async def forward(
        self,
        api: Api[Request, Response],
        request: Request,
        timeout_ms: int = 0,
        misdirected: Callable[[Response], bool] | None = None,
    ) -> Response | None:
        """Retry through changes of controller. Return None if the time runs out."""
        clock, backoff = self._quorum.world.clock, Backoff(0.01, 0.25)
        # A timeout of 0 asks Kafka not to wait for the result; the work must still be done.
        deadline = clock.now() + (timeout_ms / 1000 if timeout_ms > 0 else DEFAULT_TIMEOUT)
        while (remaining := deadline - clock.now()) > 0:
            try:
                # The channel is shared, and one caller's short timeout must not cut it for all.
                response = await self._channel.request(api, request, max(remaining, 1.0))
            except Unreachable:
                pass
            else:
                refused = getattr(response, "error_code", None) == ErrorCode.NOT_CONTROLLER
                if not refused and not (misdirected and misdirected(response)):
                    return response
            await asyncio.sleep(backoff.next())
        return None

    async def until_visible(self, done: Callable[[], bool]) -> None:
        """Wait until this broker has acted on a change, so that its next answer shows it."""
        await self._quorum.view.changed.until(done, VISIBILITY_TIMEOUT)
        await self._replicas.caught_up(VISIBILITY_TIMEOUT)
