"""The protocol's rare branches, named after their rules.

Reaching one is a debug message. The simulator counts them, to show what its runs did not try.
"""

import logging
from enum import Enum, auto

logger = logging.getLogger(__name__)


class Mark(Enum):
    Q3_PRE_VOTE_LOST = auto()
    Q4_VOTE_REFUSED = auto()
    Q1_METADATA_TRUNCATED = auto()
    Q7_RESIGNED_WITHOUT_QUORUM = auto()
    Q7_HANDED_OVER = auto()
    Q8_DEPOSED_BEFORE_COMMIT = auto()
    Q9_SNAPSHOT_LOADED = auto()
    Q9_SNAPSHOT_FETCHED = auto()
    Q12_JOINED_BY_COPYING = auto()
    B1_DUPLICATE_REGISTRATION = auto()
    B3_TORN_TAIL_DROPPED = auto()
    B4_STALE_BROKER_EPOCH = auto()
    B5_FENCED_FOR_SILENCE = auto()
    B6_STOPPED_UNANSWERED = auto()
    B8_ELIGIBILITY_REVOKED = auto()
    B9_FENCED_BY_PROBE = auto()
    P3_NOT_ENOUGH_REPLICAS = auto()
    P5_PARKED_WRITE_FAILED = auto()
    P6_RETRY_RECOGNISED = auto()
    F3_OLDER_BROKER_EPOCH = auto()
    F6_TRUNCATED = auto()
    F10_FENCED_LEADER_EPOCH = auto()
    F10_RESTARTED_EMPTY = auto()
    F11_START_RAISED = auto()
    F11_START_INSIDE_A_BATCH = auto()
    F14_SESSION_LOST = auto()
    F16_SENT_TO_A_FOLLOWER = auto()
    F17_OFFSET_NOT_AVAILABLE = auto()
    I2_SHRINK_PROPOSED = auto()
    I3_EXPANSION_PROPOSED = auto()
    I7_NEW_LEADER_ELECTED = auto()
    I9_ROLLED_BACK = auto()
    I10_OUTCOME_UNKNOWN = auto()
    E3_ELECTED_FROM_ELR = auto()
    E7_RECOVERED = auto()
    E7_LONGER_OUTSIDER_WON = auto()
    E9_REBALANCED = auto()
    E10_PREFERRED_ELECTED = auto()
    E10_UNCLEAN_ASKED = auto()
    T3_LEADS_A_NEW_EPOCH = auto()
    R3_MOVE_COMPLETED = auto()
    R4_TARGET_REPLACED = auto()
    R5_CANCELLED = auto()
    R5_CANCEL_REFUSED = auto()
    R6_LOG_DELETED = auto()
    R7_LEADER_THROTTLED = auto()
    R7_FOLLOWER_THROTTLED = auto()

    def reach(self) -> None:
        logger.debug("reached %s", self)
