"""Finds the metadata quorum, and with it a broker whose metadata is up to date."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from floodmark.client.connections import Connections
from floodmark.client.errors import check_allowed
from floodmark.errors import FloodmarkError
from floodmark.metadata.names import WHOLE_QUORUM
from floodmark.network.client import Unreachable
from floodmark.protocol.messages import describe_quorum, metadata
from floodmark.runtime.world import Address

MAX_SILENCE_MS = 5000
SCOUTING_INTERVAL = 1.0
GRACE = 0.2
"""For the slower brokers. To give up on a request costs its connection."""


@dataclass(frozen=True, slots=True)
class VoterState:
    id: int
    lag: int
    in_touch: bool


@dataclass(frozen=True, slots=True)
class QuorumState:
    leader: int
    epoch: int
    voters: tuple[VoterState, ...]


async def ask_for_quorum(
    connections: Connections, address: Address, timeout: float
) -> QuorumState | None:
    """Only the quorum's leader can answer, so a reply shows that this broker reaches it."""
    with suppress(Unreachable):
        reply = await connections.request_at(address, describe_quorum.API, WHOLE_QUORUM, timeout)
        check_allowed("describe the cluster", reply.error_code)
        for found in (each for topic in reply.topics for each in topic.partitions):
            if not found.error_code:
                return _state(found)
    return None


async def find_quorum(connections: Connections, timeout: float) -> QuorumState | None:
    """Ask all brokers at once. Later requests go to the first that knows."""

    async def ask(address: Address) -> tuple[Address, QuorumState | None]:
        return address, await ask_for_quorum(connections, address, timeout)

    asking = [asyncio.create_task(ask(each)) for each in connections.candidates]
    try:
        for answer in asyncio.as_completed(asking):
            address, quorum = await answer
            if quorum is not None:
                connections.prefer(address)
                await asyncio.wait(asking, timeout=GRACE)
                return quorum
        return None
    finally:
        for each in asking:
            each.cancel()
        await asyncio.gather(*asking, return_exceptions=True)


def _state(found: describe_quorum.ResponsePartitionData) -> QuorumState:
    now = max(each.last_fetch_timestamp for each in found.current_voters)
    voters = (
        VoterState(
            each.replica_id,
            max(found.high_watermark - max(each.log_end_offset, 0), 0),
            each.replica_id == found.leader_id or now - each.last_fetch_timestamp < MAX_SILENCE_MS,
        )
        for each in found.current_voters
    )
    return QuorumState(
        found.leader_id, found.leader_epoch, tuple(sorted(voters, key=lambda each: each.id))
    )


async def avoid_isolated_brokers(connections: Connections) -> "asyncio.Task[None]":
    """Keep requests away from a broker that is cut off, which answers with old metadata.

    Returns once the first choice is made, with the task that goes on choosing.
    """
    # Giving up on a broker closes its connection, and would fail the caller's requests on it.
    scouts = connections.copy()

    async def choose() -> None:
        with suppress(FloodmarkError, Unreachable):
            await scouts.request_anywhere(
                metadata.API, metadata.MetadataRequest(topics=[]), SCOUTING_INTERVAL
            )
            await find_quorum(scouts, SCOUTING_INTERVAL)
            connections.prefer(scouts.candidates[0])

    async def go_on() -> None:
        try:
            while True:
                await asyncio.sleep(SCOUTING_INTERVAL)
                await choose()
        finally:
            scouts.close()

    await choose()
    return asyncio.create_task(go_on())
