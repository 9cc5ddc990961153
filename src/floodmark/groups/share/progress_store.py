"""A partition leader's way to a share group's progress, which the group's coordinator keeps."""

import asyncio

from msgspec import json

from floodmark.coordination.shards import partition_for
from floodmark.groups.share.group import NO_FENCE
from floodmark.groups.share.window import Progress
from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.protocol import private
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.replication.peers import Peers
from floodmark.replication.replica import Replica
from floodmark.runtime.tasks import Backoff

TIMEOUT = 10.0
_PASSING = (
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
)


class ProgressStore:
    def __init__(self, peers: Peers, group_id: str, replica: Replica) -> None:
        self._peers, self._host = peers, replica.host
        self._request = private.ShareProgressRequest(
            group_id=group_id,
            topic_id=replica.key[0],
            partition_index=replica.key[1],
            leader_epoch=replica.partition.leader_epoch,
            fence=NO_FENCE,
        )

    async def load(self) -> Progress | None:
        response = await self._ask()
        self._request.fence = response.fence
        return json.decode(response.progress, type=Progress) if response.progress else None

    async def save(self, progress: Progress) -> None:
        self._request.sequence += 1
        self._request.progress = json.encode(progress)
        await self._ask()

    async def _ask(self) -> private.ShareProgressResponse:
        clock, backoff = self._host.clock, Backoff(0.01, 0.25)
        deadline = clock.now() + TIMEOUT
        while (remaining := deadline - clock.now()) > 0:
            if (
                key := partition_for(self._host.image, OFFSETS_TOPIC, self._request.group_id)
            ) is None:
                raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND)
            response = await self._peers.ask_leader(
                key, private.SHARE_PROGRESS, self._request, remaining
            )
            if response is not None and not response.error_code:
                return response
            if response is not None and response.error_code not in _PASSING:
                raise ApiError(ErrorCode(response.error_code))
            await asyncio.sleep(backoff.next())
        raise ApiError(ErrorCode.COORDINATOR_NOT_AVAILABLE)
