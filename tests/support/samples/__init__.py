"""A sample of every request, with what a sensible answer to it is at any version."""

from tests.support.samples import (
    data,
    groups,
    operations,
    quotas,
    security,
    settings,
    shares,
    topics,
    transactions,
)
from tests.support.samples.scene import SAMPLES, Scene

__all__ = [
    "SAMPLES",
    "Scene",
    "data",
    "groups",
    "operations",
    "quotas",
    "security",
    "settings",
    "shares",
    "topics",
    "transactions",
]
