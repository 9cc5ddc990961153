"""Logs what strangers cause, without letting them fill the log."""

import asyncio
import logging
from math import inf

PERIOD = 10.0
MAX_IN_A_PERIOD = 20
MAX_TEXT_LENGTH = 500
_SILENT_UNLESS_CONFIGURED = logging.NullHandler()
"""A command prints its own errors. Only a node sets logging up."""


class LimitedLog:
    def __init__(self, name: str, level: int = logging.WARNING) -> None:
        self._logger, self._level = logging.getLogger(name), level
        self._logger.addHandler(_SILENT_UNLESS_CONFIGURED)
        self._said: set[str] = set()
        self._since = -inf

    def say(self, text: str) -> None:
        if (now := asyncio.get_running_loop().time()) > self._since + PERIOD:
            self._said, self._since = set(), now
        if (text := text[:MAX_TEXT_LENGTH]) not in self._said and len(self._said) < MAX_IN_A_PERIOD:
            self._said.add(text)
            self._logger.log(self._level, "%s", text if text.isprintable() else ascii(text))
