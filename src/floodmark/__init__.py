"""A Kafka-compatible replicated log in Python, with a Spark pipeline.

Only the names in `__all__` are public. Every other module is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from floodmark.errors import FloodmarkError

if TYPE_CHECKING:
    from floodmark.cluster.cluster import Cluster

__all__ = ["Cluster", "FloodmarkError"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that a node process does not pay for what it never calls.
    if name == "Cluster":
        return import_module("floodmark.cluster.cluster").Cluster
    raise AttributeError(f"module 'floodmark' has no attribute {name!r}")
