"""Scripts of requests, odd and wrong ones included, that any single broker can be put through."""

from tests.support.dialogues import (
    administration,
    classic,
    consumer,
    data,
    offsets,
    quotas,
    security,
    shares,
    timeouts,
    transactions,
)
from tests.support.dialogues.dialogue import SCRIPTS, SETTINGS, play

__all__ = [
    "SCRIPTS",
    "SETTINGS",
    "administration",
    "classic",
    "consumer",
    "data",
    "offsets",
    "play",
    "quotas",
    "security",
    "shares",
    "timeouts",
    "transactions",
]
