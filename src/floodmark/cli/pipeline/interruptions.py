"""Ctrl-C and SIGTERM, in a process that talks to a JVM.

Py4J may turn a KeyboardInterrupt into an error of its own, and Python drops one that is raised
in a finalizer, of which Py4J has one for every object.
"""

import signal
import sys
import threading

_SECONDS_UNTIL_REPEATED = 0.01


class Interruptions:
    was_terminated = False
    """The process was asked to end, not only to stop what it is doing."""

    def __init__(self) -> None:
        self.came = False
        """Once true, any error of Spark's is taken for the interruption's."""
        # A script's background jobs inherit an ignored SIGINT.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._interrupt)
        sys.unraisablehook = self._repeat_if_dropped

    def _interrupt(self, number: int, _: object) -> None:
        Interruptions.was_terminated |= number == signal.SIGTERM
        self.came = True
        raise KeyboardInterrupt

    def _repeat_if_dropped(self, dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is KeyboardInterrupt:
            arguments = (threading.main_thread().ident, signal.SIGINT)
            threading.Timer(_SECONDS_UNTIL_REPEATED, signal.pthread_kill, arguments).start()
        else:
            sys.__unraisablehook__(dropped)
