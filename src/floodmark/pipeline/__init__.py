"""Topics as typed DataFrames, and DataFrames into topics and tables exactly once.

Only the names in `__all__` are public. The modules here are internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from floodmark.pipeline.api import (
        export,
        export_stream,
        history,
        latest,
        read,
        read_stream,
        session,
        write,
        write_stream,
    )

__all__ = [
    "export",
    "export_stream",
    "history",
    "latest",
    "read",
    "read_stream",
    "session",
    "write",
    "write_stream",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `--help` and Spark's tasks do not pay for the driver's modules.
    if name in __all__:
        return getattr(import_module("floodmark.pipeline.api"), name)
    raise AttributeError(f"module 'floodmark.pipeline' has no attribute {name!r}")
