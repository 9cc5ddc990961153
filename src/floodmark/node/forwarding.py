"""Passes clients' requests on to the active controller."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from floodmark.metadata.names import WHOLE_QUORUM
from floodmark.metadata.view import MetadataView
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import DESCRIBE_QUORUM
from floodmark.protocol.messages.describe_quorum import (
    DescribeQuorumRequest,
    DescribeQuorumResponse,
)
from floodmark.protocol.schema import Api, Request, Response
from floodmark.raft.channel import ControllerChannel
from floodmark.replication.manager import ReplicaManager
from floodmark.runtime.tasks import Backoff, Signal, Tasks
from floodmark.runtime.world import Clock

DEFAULT_TIMEOUT = 30.0
VISIBILITY_TIMEOUT_MS = 5000
NO_CONTROLLER = "No controller answered: most voters must be running."


class Forwarder:
    def __init__(
        self,
        clock: Clock,
        view: MetadataView,
        channel: ControllerChannel,
        tasks: Tasks,
        replicas: ReplicaManager,
    ) -> None:
        self._clock = clock
        self._view = view
        self._replicas = replicas
        self._tasks = tasks
        self._channel = channel

    async def forward(
        self,
        api: Api[Request, Response],
        request: Request,
        timeout_ms: int = 0,
        misdirected: Callable[[Response], bool] | None = None,
    ) -> Response | None:
        """Retry through changes of controller. Return None if the time runs out."""
        clock, backoff = self._clock, Backoff(0.01, 0.25)
        # A timeout of 0 asks Kafka not to wait for the result; the work must still be done.
        deadline = clock.now() + (timeout_ms / 1000 if timeout_ms > 0 else DEFAULT_TIMEOUT)
        while (remaining := deadline - clock.now()) > 0:
            if (response := await self._try_once(api, request, remaining)) is not None:
                refused = getattr(response, "error_code", None) == ErrorCode.NOT_CONTROLLER
                if not refused and not (misdirected and misdirected(response)):
                    return response
            await asyncio.sleep(backoff.next())
        return None

    async def _try_once(
        self, api: Api[Request, Response], request: Request, timeout: float
    ) -> Response | None:
        """The channel is shared. A caller that hangs up or runs out of time must not cut it, or
        others' requests would be carried out twice."""
        responses: list[Response] = []
        ended = Signal()

        async def send() -> None:
            with suppress(Unreachable):
                responses.append(await self._channel.request(api, request, DEFAULT_TIMEOUT))
            ended.notify()

        self._tasks.start(send())
        await ended.wait(timeout)
        return responses[0] if responses else None

    async def change(
        self, api: Api[Request, Response], request: Request, timeout_ms: int = 0
    ) -> Response | None:
        """Forward a change, and wait until this broker's next answer would show it."""
        response = await self.forward(api, request, timeout_ms)
        if response is not None and (
            quorum := await self.describe_quorum(WHOLE_QUORUM, VISIBILITY_TIMEOUT_MS)
        ):
            committed = quorum.topics[0].partitions[0].high_watermark
            await self.until_visible(lambda: self._replicas.image.end_offset >= committed)
        return response

    async def describe_quorum(
        self, request: DescribeQuorumRequest, timeout_ms: int = 0
    ) -> DescribeQuorumResponse | None:
        return await self.forward(DESCRIBE_QUORUM, request, timeout_ms, _not_from_the_leader)

    async def until_visible(
        self, done: Callable[[], bool], timeout: float = VISIBILITY_TIMEOUT_MS / 1000
    ) -> None:
        await self._view.changed.until(done, timeout)
        await self._replicas.caught_up(timeout)


def _not_from_the_leader(response: DescribeQuorumResponse) -> bool:
    return response.topics[0].partitions[0].error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
