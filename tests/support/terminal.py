"""The `floodmark` command in a terminal of its own."""

import os
import sys
from contextlib import contextmanager, suppress

from tests.support.commands import FLOODMARK, started

# Makes the terminal the command's own, so that Ctrl-C reaches it.
_LOGIN = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Screen:
    def __init__(self, descriptor, process):
        self._descriptor, self._process, self._unread = descriptor, process, b""

    def type(self, keys, expect):
        """All keys but Ctrl-C wait for the prompt. Pytest's timeout is the deadline."""
        if keys != "\x03":
            self._read_until("> ")
        os.write(self._descriptor, keys.encode())
        self._read_until(expect.removesuffix("> "))

    def leave(self):
        self._read_until("> ")
        os.write(self._descriptor, b"\x04")
        with suppress(OSError):
            self._read_until("\0")
        return self._process.wait()

    def _read_until(self, text):
        while text.encode() not in self._unread:
            if not (more := os.read(self._descriptor, 4096)):
                raise OSError(f"the command ended after {self._unread}")
            self._unread += more
        self._unread = self._unread.partition(text.encode())[2]


@contextmanager
def terminal(*arguments):
    ours, theirs = os.openpty()
    program = ("env", "TERM=xterm", sys.executable, "-c", _LOGIN, *FLOODMARK)
    try:
        with started(*arguments, program=program, stdin=theirs) as process:
            os.close(theirs)
            yield Screen(ours, process)
    finally:
        os.close(ours)
