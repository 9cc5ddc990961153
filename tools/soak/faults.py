"""The faults. Each damages one node at most, and has it running again when it returns."""

import os
import shutil
import signal
import time
from collections.abc import Callable
from random import Random

from tools.rig import Rig, active_controller

TOPIC = "soak"
PARTITIONS = 6
SESSION_TIMEOUT = 3.0
MAX_ABSENCE = 2.0
MAX_CUT = 20_000

Fault = Callable[[Rig, Random], str]
"""Returns what it did."""


def kill(rig: Rig, random: Random) -> str:
    return _kill_and_restart(rig, random, lambda _: None)


def cut_tail(rig: Rig, random: Random) -> str:
    """What a power loss does to writes that were not yet flushed."""

    def cut(node_id: int) -> None:
        for partition in range(PARTITIONS):
            for segment in rig.segments(node_id, TOPIC, partition)[-1:]:
                length = max(0, segment.stat().st_size - random.randint(1, MAX_CUT))
                os.truncate(segment, length)

    return _kill_and_restart(rig, random, cut)


def wipe_disk(rig: Rig, random: Random) -> str:
    return _kill_and_restart(rig, random, lambda node_id: shutil.rmtree(rig.directory(node_id)))


def short_pause(rig: Rig, random: Random) -> str:
    return _pause(rig, random, random.uniform(0.1, SESSION_TIMEOUT / 2))


def pause_until_fenced(rig: Rig, random: Random) -> str:
    # A paused controller is first replaced, and its successor grants it a whole new session.
    return _pause(rig, random, random.uniform(2, 3) * SESSION_TIMEOUT)


def rolling_restart(rig: Rig, random: Random) -> str:
    order = random.sample(list(rig.addresses), len(rig.addresses))
    for node_id in order:
        rig.stop(node_id)
        rig.start(node_id)
        rig.wait_until_in_sync()
    return f"nodes {order}"


FAULTS: tuple[Fault, ...] = (
    kill,
    cut_tail,
    wipe_disk,
    short_pause,
    pause_until_fenced,
    rolling_restart,
)


def _choose(rig: Rig, random: Random) -> tuple[int, str]:
    controller = active_controller(rig.admin)
    node_id = random.choice([controller, *rig.addresses])
    return node_id, f"node {node_id}{', the active controller' * (node_id == controller)}"


def _kill_and_restart(rig: Rig, random: Random, damage: Callable[[int], None]) -> str:
    node_id, description = _choose(rig, random)
    rig.kill(node_id)
    damage(node_id)
    # An immediate return races the controller's noticing that the node was gone.
    time.sleep(random.choice([0, random.uniform(0, MAX_ABSENCE)]))
    rig.start(node_id)
    return description


def _pause(rig: Rig, random: Random, seconds: float) -> str:
    node_id, description = _choose(rig, random)
    os.kill(rig.process_id(node_id), signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        os.kill(rig.process_id(node_id), signal.SIGCONT)
    return f"{description}, for {seconds:.1f} s"
