"""What ShareFetch and ShareAcknowledge share: their rights, and acknowledgements."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from floodmark.groups.share.partition import SharePartition
from floodmark.groups.share.sessions import ShareSession
from floodmark.metadata.features import require_version
from floodmark.network.request_context import RequestContext
from floodmark.node.apis.common.leader_hints import LeaderHints
from floodmark.node.authorization import Proceed
from floodmark.node.broker_context import BrokerContext
from floodmark.node.rights import Rights
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.ids import PartitionKey
from floodmark.protocol.shares import (
    Acknowledgement,
)

MAX_MEMBER_ID_LENGTH = 36


async def authorize(rights: Rights, request: Any, proceed: Proceed) -> Any:
    if error := rights.group(Operation.READ, request.group_id or ""):
        return rights.context.api.response(error_code=error)
    denied = ErrorCode.TOPIC_AUTHORIZATION_FAILED
    rights.context.hides = lambda topic: rights.topic(Operation.READ, topic) == denied
    return await proceed(request)


def check_sender(broker: BrokerContext, request: Any) -> None:
    require_version(broker.image, 2, "Share groups")
    if not request.group_id or not 0 < len(request.member_id or "") <= MAX_MEMBER_ID_LENGTH:
        raise ApiError(ErrorCode.INVALID_REQUEST, "The request needs a group id and a member id.")


def check_readable(context: RequestContext, key: PartitionKey) -> None:
    if context.hides is not None and context.hides(key[0]):
        raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)


def batches_in(request: Any) -> dict[PartitionKey, Sequence[Any]]:
    return {
        (topic.topic_id, each.partition_index): each.acknowledgement_batches
        for topic in request.topics
        for each in topic.partitions
    }


class Acknowledgements:
    """They take effect at once, and are confirmed when they are stored."""

    def __init__(
        self, broker: BrokerContext, session: ShareSession, request: Any, context: RequestContext
    ) -> None:
        self._outcomes: dict[PartitionKey, SharePartition | ApiError] = {}
        config = broker.image.group_config(session.group_id)
        for key, batches in batches_in(request).items():
            try:
                if batches:
                    check_readable(context, key)
                    runs = list(_runs(batches, request.is_renew_ack))
                    if not config.share_renew_acknowledge_enable and any(
                        kind == Acknowledgement.RENEW for _, kind in runs
                    ):
                        raise ApiError(
                            ErrorCode.INVALID_RECORD_STATE, "The group does not allow renewals."
                        )
                    (partition := broker.shares.loaded(session, key)).acknowledge(
                        session.member_id, runs
                    )
                    self._outcomes[key] = partition
            except ApiError as api_error:
                self._outcomes[key] = api_error

    async def errors(self) -> dict[PartitionKey, ApiError]:
        lost = ApiError(ErrorCode.NOT_LEADER_OR_FOLLOWER)
        return {
            key: each if isinstance(each, ApiError) else lost
            for key, each in self._outcomes.items()
            if isinstance(each, ApiError) or not await each.stored()
        }


def _runs(batches: Sequence[Any], may_renew: bool) -> Iterator[tuple[range, int]]:
    """A batch has one type for all its offsets, or one for each."""
    position, last_kind = 0, Acknowledgement.RENEW if may_renew else Acknowledgement.REJECT
    for batch in batches:
        first, stop, kinds = batch.first_offset, batch.last_offset + 1, batch.acknowledge_types
        if not (
            position <= first < stop
            and len(kinds) in (1, stop - first)
            and min(kinds) >= 0
            and max(kinds) <= last_kind
        ):
            raise ApiError(
                ErrorCode.INVALID_REQUEST, "The acknowledgements overlap, or their types are wrong."
            )
        for kind, alike in groupby(kinds):
            position = stop if len(kinds) == 1 else first + len(list(alike))
            yield range(first, position), kind
            first = position


def leader_of(hints: LeaderHints, key: PartitionKey, *errors: int) -> dict[str, int]:
    """Return the fields of a reply's `current_leader`."""
    if ErrorCode.NOT_LEADER_OR_FOLLOWER not in errors:
        return {}
    leader_id, leader_epoch = hints.leader(*key) or (-1, -1)
    return {"leader_id": leader_id, "leader_epoch": leader_epoch}
