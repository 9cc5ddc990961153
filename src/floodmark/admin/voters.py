"""Changing the quorum's voters, and raising the metadata version that allows it."""

from collections.abc import Sequence
from dataclasses import dataclass

from floodmark.admin.topics import CHANGE_TIMEOUT
from floodmark.client.connections import Connections
from floodmark.client.errors import RetriableError, check_reply
from floodmark.client.retries import REQUEST_TIMEOUT, with_retries
from floodmark.errors import FloodmarkError
from floodmark.metadata.names import WHOLE_QUORUM
from floodmark.metadata.records import METADATA_VERSION_FEATURE, METADATA_VERSIONS
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.ids import id_text
from floodmark.protocol.messages import (
    add_raft_voter,
    api_versions,
    describe_quorum,
    remove_raft_voter,
    update_features,
)
from floodmark.protocol.schema import ZERO_ID
from floodmark.runtime.world import Address

CATCH_UP_TIMEOUT = 20.0


@dataclass(frozen=True, slots=True)
class QuorumMember:
    id: int
    role: str
    address: str | None
    directory_id: str
    lag: int


async def quorum_members(connections: Connections) -> list[QuorumMember]:
    reply = await _describe(connections)
    [found] = reply.topics[0].partitions
    addresses = {
        each.node_id: str(Address(each.listeners[0].host, each.listeners[0].port))
        for each in reply.nodes
        if each.listeners
    }
    return [
        QuorumMember(
            each.replica_id,
            "leader" if (role, each.replica_id) == ("voter", found.leader_id) else role,
            addresses.get(each.replica_id) if role == "voter" else None,
            id_text(each.replica_directory_id),
            max(found.high_watermark - max(each.log_end_offset, 0), 0),
        )
        for role, states in (("voter", found.current_voters), ("observer", found.observers))
        for each in states
    ]


async def add_voter(connections: Connections, node_id: int, address: Address) -> None:
    """Wait while the node starts and catches up."""
    was_sent = False

    async def attempt() -> None:
        nonlocal was_sent
        quorum = await _describe(connections)
        [found] = quorum.topics[0].partitions
        listener = add_raft_voter.Listener(
            name=quorum.nodes[0].listeners[0].name, host=address.host, port=address.port
        )
        if was_sent and any(each.replica_id == node_id for each in found.current_voters):
            return
        request = add_raft_voter.AddRaftVoterRequest(
            cluster_id=None,
            timeout_ms=round(1000 * REQUEST_TIMEOUT),
            voter_id=node_id,
            # Apache Kafka needs it, and Floodmark asks the node.
            voter_directory_id=_directory_of(node_id, found.observers),
            listeners=[listener],
        )
        was_sent = True
        reply = await connections.request_anywhere(add_raft_voter.API, request, CHANGE_TIMEOUT)
        _check(f"add voter {node_id}", reply.error_code, reply.error_message)

    await with_retries(attempt, CATCH_UP_TIMEOUT)


async def remove_voter(connections: Connections, node_id: int) -> None:
    [found] = (await _describe(connections)).topics[0].partitions
    request = remove_raft_voter.RemoveRaftVoterRequest(
        cluster_id=None,
        voter_id=node_id,
        voter_directory_id=_directory_of(node_id, found.current_voters),
    )

    async def attempt() -> None:
        reply = await connections.request_anywhere(remove_raft_voter.API, request, CHANGE_TIMEOUT)
        _check(f"remove voter {node_id}", reply.error_code, reply.error_message)

    # Just after an election, the leader has yet to hear from the others.
    await with_retries(attempt, 2.0)


async def raise_metadata_version(connections: Connections) -> tuple[int, int]:
    """Return the version before and after."""
    request = api_versions.ApiVersionsRequest(
        client_software_name="floodmark", client_software_version="0"
    )
    reply = await connections.request_anywhere(api_versions.API, request, REQUEST_TIMEOUT)
    present = {each.name: each.max_version_level for each in reply.finalized_features}
    if METADATA_VERSION_FEATURE not in present:
        raise FloodmarkError("this is not a Floodmark cluster: use kafka-features")
    wanted = update_features.FeatureUpdateKey(
        feature=METADATA_VERSION_FEATURE, max_version_level=METADATA_VERSIONS[-1]
    )
    if present[METADATA_VERSION_FEATURE] < wanted.max_version_level:
        raising = update_features.UpdateFeaturesRequest(feature_updates=[wanted])
        raised = await connections.request_anywhere(update_features.API, raising, CHANGE_TIMEOUT)
        check_reply("raise the metadata version", raised.error_code, raised.error_message)
    return present[METADATA_VERSION_FEATURE], max(
        present[METADATA_VERSION_FEATURE], wanted.max_version_level
    )


async def _describe(connections: Connections) -> describe_quorum.DescribeQuorumResponse:
    reply = await connections.request_anywhere(describe_quorum.API, WHOLE_QUORUM, CHANGE_TIMEOUT)
    check_reply("describe the quorum", reply.error_code, reply.error_message)
    return reply


def _directory_of(node_id: int, states: Sequence[describe_quorum.ReplicaState]) -> bytes:
    return next(
        (each.replica_directory_id for each in states if each.replica_id == node_id), ZERO_ID
    )


def _check(what: str, code: int, message: str | None) -> None:
    if code == ErrorCode.REQUEST_TIMED_OUT:
        raise RetriableError(message or f"the time ran out to {what}")
    check_reply(what, code, message)
