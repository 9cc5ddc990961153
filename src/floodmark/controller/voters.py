"""Adding and removing voters.

One change is made at a time, and only if most of the voters that it leaves are in touch, so no
change stops the quorum. A leader does not remove itself: it hands over, and its successor does.

An added voter is its id and its directory id, so that an old host of the same id cannot vote in its
place. When such a voter has been given a new disk, the controller records the new one (Q16, Q18).
"""

import logging
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from floodmark.controller.controller import ActiveState, Controller
from floodmark.metadata.features import require_version
from floodmark.metadata.records import Voter
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages.add_raft_voter import AddRaftVoterRequest
from floodmark.protocol.messages.remove_raft_voter import RemoveRaftVoterRequest
from floodmark.protocol.schema import ZERO_ID
from floodmark.raft.discovery import ask_voter
from floodmark.runtime.marks import Mark
from floodmark.runtime.world import Address

logger = logging.getLogger(__name__)

DISK_CHECK_INTERVAL = 0.25
NOT_YET = ErrorCode.REQUEST_TIMED_OUT
"""Kafka's error for a change that may succeed later."""


async def add_voter(controller: Controller, request: AddRaftVoterRequest) -> None:
    quorum, node_id = controller.quorum, request.voter_id
    _check_request(controller, request.cluster_id)
    listeners = {each.name.upper(): Address(each.host, each.port) for each in request.listeners}
    address = listeners.get(quorum.voters.listener_name)
    if address is None or node_id < 0:
        message = f"A voter needs an id, and a listener named {quorum.voters.listener_name}."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    duplicate = ApiError(ErrorCode.DUPLICATE_VOTER, f"Node {node_id} is a voter already.")
    if node_id in quorum.voters.latest and not quorum.voters.is_changing:
        raise duplicate
    voter = await _identify(controller, node_id, address)
    if request.voter_directory_id not in (ZERO_ID, voter.directory_id):
        raise ApiError(NOT_YET, f"Node {node_id} at {address} has another directory id.")

    def decide(active: ActiveState) -> tuple[Voter, ...]:
        if any(each.node_id == node_id for each in active.image.voters):
            raise duplicate
        progress = active.leader_state.observers.get(node_id)
        if (
            progress is None
            or progress.directory_id != voter.directory_id
            or (progress.caught_up_at or -1e9) < controller.clock.now() - quorum.state.fetch_timeout
        ):
            raise ApiError(NOT_YET, f"Node {node_id} has not caught up with the metadata log.")
        _check_in_touch(controller, active, active.image.voters, newcomers=1)
        Mark.Q16_VOTER_ADDED.reach()
        return (*active.image.voters, voter)

    await controller.change_voters(decide)


async def remove_voter(controller: Controller, request: RemoveRaftVoterRequest) -> None:
    node_id = request.voter_id
    _check_request(controller, request.cluster_id)

    def decide(active: ActiveState) -> tuple[Voter, ...]:
        voter = next((each for each in active.image.voters if each.node_id == node_id), None)
        # A founder is known by its id alone, and so is any voter in a request without a directory.
        if voter is None or len({voter.directory_id, request.voter_directory_id} - {ZERO_ID}) > 1:
            detail = "" if voter is None else " with that directory id"
            raise ApiError(ErrorCode.VOTER_NOT_FOUND, f"Node {node_id} is not a voter{detail}.")
        staying = tuple(each for each in active.image.voters if each is not voter)
        if not staying:
            raise ApiError(ErrorCode.VOTER_NOT_FOUND, "The last voter cannot be removed.")
        _check_in_touch(controller, active, staying)
        if node_id == controller.config.node_id:
            controller.quorum.state.hand_over()
            raise ApiError(ErrorCode.NOT_CONTROLLER)
        Mark.Q16_VOTER_REMOVED.reach()
        return staying

    await controller.change_voters(decide)


async def keep_recording_new_disks(controller: Controller) -> None:
    state, voters = controller.quorum.state, controller.quorum.voters

    def added() -> list[Voter]:
        return [each for each in voters.latest.values() if not each.is_founder]

    while True:
        await state.changed.until(lambda: controller.active and added())
        for old in added():
            # After an unclean recovery, a node counts as a voter before its disk is recorded.
            leading = state.leader_state
            progress = leading and (leading.voters | leading.observers).get(old.node_id)
            if progress and progress.has_joined and progress.directory_id != old.directory_id:
                try:
                    new = replace(old, directory_id=progress.directory_id)
                    if await _identify(controller, old.node_id, old.address) == new:
                        await controller.change_voters(partial(_with_new_disk, old, new))
                except ApiError as error:
                    logger.debug("voter %d keeps its directory id: %s", old.node_id, error)
        await state.changed.until(lambda: not controller.active, DISK_CHECK_INTERVAL)


def _with_new_disk(old: Voter, new: Voter, active: ActiveState) -> tuple[Voter, ...]:
    return tuple(new if each == old else each for each in active.image.voters)


def _check_request(controller: Controller, cluster_id: str | None) -> None:
    if controller.active is None:
        raise ApiError(ErrorCode.NOT_CONTROLLER)
    if controller.quorum.identity.is_foreign(cluster_id):
        raise ApiError(ErrorCode.INCONSISTENT_CLUSTER_ID, "The request names another cluster.")
    require_version(controller.active.image, 2, "Changes of voters")


async def _identify(controller: Controller, node_id: int, address: Address) -> Voter:
    """A voter that the others could not reach would count against them."""
    answer = await ask_voter(controller.quorum.voters, controller.quorum.identity, address)
    if answer is None:
        raise ApiError(NOT_YET, f"No controller answers at {address}.")
    if answer.error_code or answer.node_id != node_id:
        message = f"The controller at {address} is not node {node_id} of this cluster."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    return Voter(node_id, address, answer.directory_id)


def _check_in_touch(
    controller: Controller, active: ActiveState, voters: Iterable[Voter], newcomers: int = 0
) -> None:
    since = controller.clock.now() - controller.quorum.state.fetch_timeout
    ids, others = [each.node_id for each in voters], active.leader_state.voters
    away = [
        node_id
        for node_id in ids
        if (each := others.get(node_id)) and (each.end_offset < 0 or (each.fetched_at or 0) < since)
    ]
    if 2 * len(away) >= len(ids) + newcomers:
        message = f"That would stop the quorum, since voters {away} are out of touch."
        raise ApiError(NOT_YET, message)
