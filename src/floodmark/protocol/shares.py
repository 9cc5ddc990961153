"""The numbers in share groups' requests that have a meaning."""

from enum import IntEnum

JOINING, LEAVING = 0, -1
"""Member epochs."""
OPENING, CLOSING = 0, -1
"""Session epochs."""
RECORD_LIMIT = 1
"""The acquire mode in which a batch may be split among members."""


class Acknowledgement(IntEnum):
    GAP = 0
    ACCEPT = 1
    RELEASE = 2
    REJECT = 3
    RENEW = 4
