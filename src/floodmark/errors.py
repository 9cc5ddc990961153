"""The failures that users are told about in one line, without a traceback."""

import warnings


class FloodmarkError(Exception):
    """The work failed. The message names the cause; commands exit with 1."""


class UsageError(FloodmarkError, ValueError):
    """An argument or a setting is wrong; commands exit with 2."""


class FloodmarkWarning(UserWarning):
    """The work goes on, but the user must know of this."""


def warn(message: str) -> None:
    warnings.warn(message, FloodmarkWarning, stacklevel=3)
