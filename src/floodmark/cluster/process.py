"""One node process, as its parent sees it."""

import os
import selectors
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from floodmark.cluster import control


class NodeProcess:
    def __init__(self, node_id: int, properties: Path, ledger: Path | None) -> None:
        self.paused = False
        self._injections = 0
        self.node_id = node_id
        self.properties = properties
        self.log = properties.with_suffix(".log")
        self.said: list[str] = []
        self._unfinished = b""
        self._socket, theirs = socket.socketpair()
        with theirs, self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "floodmark.cluster.child",
                    properties,
                    str(os.getpid()),
                    ledger or "",
                ],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                env=_environment(),
                # Ctrl-C must reach only the parent, which stops the nodes in the right order.
                # Within its session, the system ends a paused node if the parent dies.
                process_group=0,
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    @property
    def ended(self) -> bool:
        """It has exited, and all that it said has been read."""
        return self._socket.fileno() < 0

    @property
    def cause_of_exit(self) -> str:
        for line in self.said:
            if line.startswith(control.FAILED):
                return line.removeprefix(control.FAILED)
        code = self.process.wait()
        how = f"killed by signal {-code}" if code < 0 else f"exited with status {code}"
        return f"{how}; its log is {self.log}"

    def fileno(self) -> int:
        return self._socket.fileno()

    def tell(self, command: str) -> None:
        with suppress(OSError):
            self._socket.sendall(command.encode() + b"\n")

    def inject(self, command: str) -> None:
        self._injections += 1
        self.tell(command)

    @property
    def has_obeyed(self) -> bool:
        """Every injection has taken effect, or will before the node does anything else."""
        return self.ended or self.paused or self.said.count(control.DONE) == self._injections

    def set_paused(self, paused: bool) -> None:
        self.process.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)
        self.paused = paused

    def listen(self) -> None:
        try:
            data = self._socket.recv(65536)
        except ConnectionError:
            data = b""
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        self.said += [line.decode() for line in lines]
        if not data:
            self.process.wait()
            self._socket.close()

    def hear_out(self) -> None:
        """Read the last words of a process that has exited."""
        while not self.ended:
            self.listen()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.paused = False
        self._socket.close()


def wait_until(
    processes: Sequence[NodeProcess], condition: Callable[[], object], timeout: float
) -> bool:
    """Read what the processes say until a condition holds. False if the time runs out."""
    deadline = time.monotonic() + timeout
    while not condition():
        if (remaining := deadline - time.monotonic()) <= 0:
            return False
        with selectors.DefaultSelector() as selector:
            for each in processes:
                if not each.ended:
                    selector.register(each.fileno(), selectors.EVENT_READ, each)
            ready = selector.select(remaining)
        for key, _ in ready:
            key.data.listen()
    return True


def _environment() -> dict[str, str]:
    """The child must import this very package, even if the parent found it by its own path."""
    home = str(Path(__file__).parents[2])
    if Path(home).name in ("site-packages", "dist-packages"):
        return dict(os.environ)
    paths = [home, *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
