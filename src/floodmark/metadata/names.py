"""What a topic may be called. A name becomes part of a directory's name."""

import re

from floodmark.protocol.errors import ApiError, ErrorCode
from floodmark.protocol.messages import describe_quorum

METADATA_TOPIC = "__cluster_metadata"
OFFSETS_TOPIC = "__consumer_offsets"
TRANSACTIONS_TOPIC = "__transaction_state"
INTERNAL_TOPICS = (OFFSETS_TOPIC, TRANSACTIONS_TOPIC)
MAX_NAME_LENGTH = 249
_LEGAL = re.compile(r"[A-Za-z0-9._-]+")
WHOLE_QUORUM = describe_quorum.DescribeQuorumRequest(
    topics=[
        describe_quorum.RequestTopicData(
            topic_name=METADATA_TOPIC, partitions=[describe_quorum.RequestPartitionData()]
        )
    ]
)


def check_topic_name(name: str) -> None:
    if name in (".", "..") or len(name) > MAX_NAME_LENGTH or not _LEGAL.fullmatch(name):
        raise ApiError(
            ErrorCode.INVALID_TOPIC_EXCEPTION,
            f"Topic name {name[: MAX_NAME_LENGTH + 1]!r} is invalid: "
            f"a name has 1 to {MAX_NAME_LENGTH} "
            "ASCII letters, digits, '.', '_' or '-', and is neither '.' nor '..'.",
        )
