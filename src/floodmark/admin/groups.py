"""Lists and deletes groups."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from floodmark.client.connections import Connections
from floodmark.client.coordinators import Coordinator, Kind
from floodmark.client.errors import AuthorizationError, RetriableError
from floodmark.client.metadata import describe_topic
from floodmark.client.retries import with_retries
from floodmark.metadata.names import OFFSETS_TOPIC
from floodmark.network.client import Unreachable
from floodmark.protocol.errors import error_name
from floodmark.protocol.messages import delete_groups, list_groups
from floodmark.runtime.world import Address

TIMEOUT = 15.0
LISTING_TIMEOUT = 5.0
SHARE = "share"


@dataclass(frozen=True, order=True, slots=True)
class ListedGroup:
    group: str
    state: str
    type: str


def coordinator_of(connections: Connections, group: str, timeout: float = TIMEOUT) -> Coordinator:
    return Coordinator(connections, Kind.GROUP, group, timeout)


async def listings(
    connections: Connections, timeout: float
) -> tuple[dict[Address, list[ListedGroup]], list[str]]:
    """Return each broker's groups, and why others may be missing."""
    found, gaps = {}, []
    # Asking also renews the list of brokers.
    with suppress(AuthorizationError):
        shards = await describe_topic(connections, OFFSETS_TOPIC) or ()
        if offline := [each.index for each in shards if each.leader not in connections.brokers]:
            gaps.append(
                f"the groups in {OFFSETS_TOPIC}-{offline[0]} have no coordinator: it is offline"
            )

    async def ask(broker_id: int, address: Address) -> None:
        try:
            request = list_groups.ListGroupsRequest()
            reply = await connections.request_at(address, list_groups.API, request, timeout)
        except Unreachable as error:
            gaps.append(f"broker {broker_id}, at {address}, does not answer: {error}")
            return
        if reply.error_code:
            gaps.append(f"{address} lists no groups: {error_name(reply.error_code)}")
        found[address] = [
            ListedGroup(each.group_id, each.group_state, each.group_type) for each in reply.groups
        ]

    await asyncio.gather(*(ask(*each) for each in connections.brokers.items()))
    return found, gaps


def check_listed(gaps: list[str]) -> None:
    if gaps:
        raise RetriableError(gaps[0])


async def all_groups(connections: Connections, timeout: float = TIMEOUT) -> list[ListedGroup]:
    async def attempt() -> list[ListedGroup]:
        listed, gaps = await listings(connections, LISTING_TIMEOUT)
        check_listed(gaps)
        return sorted({each.group: each for one in listed.values() for each in one}.values())

    return await with_retries(attempt, timeout)


async def delete_group(group: Coordinator) -> None:
    request = delete_groups.DeleteGroupsRequest(groups_names=[group.key])
    await group.ask(
        delete_groups.API, 2, request, lambda reply: (each.error_code for each in reply.results)
    )
