"""Checks for tests that break a cluster. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from floodmark.testing.comparison import Anomaly, Record, Report, compare
    from floodmark.testing.timeouts import SHORT_TIMEOUTS

__all__ = ["SHORT_TIMEOUTS", "Anomaly", "Record", "Report", "compare"]


def __getattr__(name: str) -> object:
    # Loaded on first use, since every run of pytest imports this package for its plugin.
    if name in __all__:
        module = "timeouts" if name == "SHORT_TIMEOUTS" else "comparison"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
