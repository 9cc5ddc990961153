"""The `floodmark` command, run as a user's shell runs it."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

from floodmark.cli.up import VOTER_PORT_DISTANCE
from floodmark.cluster.ports import reserve_ports, try_to_reserve

FLOODMARK = (sys.executable, "-m", "floodmark")


@contextmanager
def started(*arguments, program=FLOODMARK, stdin=subprocess.DEVNULL):
    """Run a command in a process group of its own, as a shell does."""
    with subprocess.Popen(
        [*program, *map(str, arguments)],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def living(column):
    """Return one column of `ps`, such as pid or pgid, for every process that has not ended."""
    listing = subprocess.check_output(["ps", "-A", "-o", f"{column}=,stat="], text=True)
    rows = map(str.split, listing.splitlines())
    # An orphan that has ended stays listed until init reaps it, in its own time.
    return {int(number) for number, state in rows if not state.startswith("Z")}


def finish(process):
    output, errors = process.communicate(timeout=240)
    assert process.pid not in living("pgid")
    return process.returncode, output, errors


def run(*arguments, program=FLOODMARK):
    with started(*arguments, program=program) as process:
        return finish(process)


def wait_until(condition, process):
    """Pytest's timeout is the deadline."""
    while not condition():
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def reserve_ports_for_up(held):
    """Return a value for `--port` at which all six ports of three nodes are free."""
    others = [start + each for start in (0, VOTER_PORT_DISTANCE) for each in range(3)][1:]
    while True:
        [port] = reserve_ports(1, held)
        if all(try_to_reserve(port + each, held) for each in others):
            return port


@contextmanager
def up(*arguments, program=FLOODMARK):
    """Yield the process and what it announced. No node is left when the block ends."""
    with started("up", "--json", *arguments, program=program) as process:
        line = process.stdout.readline()
        assert line, process.communicate()
        try:
            yield process, json.loads(line)
        finally:
            process.terminate()
            process.wait()
