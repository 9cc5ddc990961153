"""The rights to commit, read and delete a group's offsets."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict

from floodmark.node.access.guards import (
    Needs,
    Proceed,
    both,
    each_of,
    reference_of,
    whole,
)
from floodmark.node.access.rights import Rights
from floodmark.node.handlers.groups import commit
from floodmark.node.handlers.groups import offset_fetch as fetching
from floodmark.protocol.acls import Operation
from floodmark.protocol.errors import ErrorCode
from floodmark.protocol.messages import (
    offset_commit,
    offset_delete,
    offset_fetch,
    txn_offset_commit,
)


def _may_commit(
    rights: Rights, request: Any, topic: Any, first_by_id: int = commit.FIRST_VERSION_BY_ID
) -> ErrorCode:
    return rights.group(Operation.READ, request.group_id) or rights.topic(
        Operation.READ, reference_of(rights, topic, first_by_id)
    )


def _may_commit_in_transaction(rights: Rights, request: Any, topic: Any) -> ErrorCode:
    return rights.transaction(Operation.WRITE, request.transactional_id) or _may_commit(
        rights, request, topic, commit.FIRST_TRANSACTIONAL_BY_ID
    )


async def _fetch(rights: Rights, request: offset_fetch.OffsetFetchRequest, proceed: Proceed) -> Any:
    """Reading changes nothing, so what the sender may not see is taken from the reply."""
    if rights.exchange.version >= fetching.FIRST_BATCHED_VERSION:
        response = await _fetch_each(rights, request, proceed)
        everything = {each.group_id for each in request.groups if each.topics is None}
        for group in response.groups:
            _hide(rights, group, group.group_id in everything)
    elif error := rights.group(Operation.DESCRIBE, request.group_id):
        response = offset_fetch.OffsetFetchResponse(error_code=error)
        if rights.exchange.version < fetching.FIRST_VERSION_WITH_GROUP_ERROR:
            response.topics = [
                offset_fetch.OffsetFetchResponseTopic(
                    name=topic.name,
                    partitions=[
                        _withheld(offset_fetch.OffsetFetchResponsePartition, index, error)
                        for index in topic.partition_indexes
                    ],
                )
                for topic in request.topics or ()
            ]
    else:
        _hide(rights, response := await proceed(request), request.topics is None)
    return response


_fetch_each = each_of(
    "groups",
    "groups",
    lambda rights, _, group: rights.group(Operation.DESCRIBE, group.group_id),
    lambda group, error: offset_fetch.OffsetFetchResponseGroup(
        group_id=group.group_id, error_code=error
    ),
)


def _hide(rights: Rights, group: Any, asked_for_all: bool) -> None:
    if asked_for_all:
        group.topics = [each for each in group.topics if rights.sees(each.name)]
    for topic in group.topics:
        if error := rights.topic(
            Operation.DESCRIBE, reference_of(rights, topic, fetching.FIRST_VERSION_BY_ID)
        ):
            topic.partitions = [
                _withheld(type(each), each.partition_index, error) for each in topic.partitions
            ]


def _withheld(answer: Any, index: int, error: ErrorCode) -> Any:
    return answer(partition_index=index, committed_offset=-1, error_code=error)


def _refusal(topic_reply: Any, partition_reply: Any) -> Callable[[Any, ErrorCode], Any]:
    def refuse(topic: Any, error: ErrorCode) -> Any:
        replies = [
            partition_reply(partition_index=each.partition_index, error_code=error)
            for each in topic.partitions
        ]
        return topic_reply(**(asdict(topic) | {"partitions": replies}))

    return refuse


NEEDS: Needs = {
    offset_commit.API: each_of(
        "topics",
        "topics",
        _may_commit,
        _refusal(
            offset_commit.OffsetCommitResponseTopic, offset_commit.OffsetCommitResponsePartition
        ),
    ),
    txn_offset_commit.API: each_of(
        "topics",
        "topics",
        _may_commit_in_transaction,
        _refusal(
            txn_offset_commit.TxnOffsetCommitResponseTopic,
            txn_offset_commit.TxnOffsetCommitResponsePartition,
        ),
    ),
    offset_fetch.API: _fetch,
    offset_delete.API: both(
        whole(lambda rights, request: rights.group(Operation.DELETE, request.group_id)),
        each_of(
            "topics",
            "topics",
            lambda rights, _, topic: rights.topic(Operation.READ, topic.name),
            _refusal(
                offset_delete.OffsetDeleteResponseTopic, offset_delete.OffsetDeleteResponsePartition
            ),
        ),
    ),
}
