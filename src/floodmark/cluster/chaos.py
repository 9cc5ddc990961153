"""A schedule of faults that a cluster must survive without losing an acknowledged write.

One node is disturbed at a time, and the next only once every replica is in sync again. A node
loses data only if each topic keeps its committed records on at least two.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

from floodmark.cluster.faults import Faults

HARMLESS = ("stop", "kill", "pause", "isolate", "delay", "drop_acknowledgement")
LOSSY = ("power_off", "wipe")
MAX_DELAY = 0.2
MAX_REST = 1.0


class Chaos:
    def __init__(
        self,
        faults: Faults,
        heal: Callable[[], None],
        survives_a_loss: Callable[[], bool],
        session_timeout: float,
    ) -> None:
        self._faults = faults
        self._heal = heal
        self._survives_a_loss = survives_a_loss
        # Some faults end before the controller notices them, and some after.
        self._longest_fault = 2 * session_timeout
        self._ending = threading.Event()

    @contextmanager
    def running(self, seed: int) -> Iterator[None]:
        self._heal()
        with ThreadPoolExecutor(1, "chaos") as thread:
            schedule = thread.submit(self._run, Random(seed))
            try:
                yield
            finally:
                self._ending.set()
        schedule.result()

    def _run(self, random: Random) -> None:
        while True:
            kind = random.choice(HARMLESS + LOSSY)
            node_id = random.choice(list(self._faults.nodes.settings))
            self._inject(kind, node_id, round(random.uniform(0.01, MAX_DELAY), 2))
            self._ending.wait(random.uniform(0, self._longest_fault))
            self._heal()
            if self._ending.wait(random.uniform(0, MAX_REST)):
                return

    def _inject(self, kind: str, node_id: int, delay: float) -> None:
        faults = self._faults
        if kind in LOSSY and not self._survives_a_loss():
            kind = "kill"
        if kind == "wipe" and not faults.may_wipe(node_id):
            kind = "power_off"
        if kind == "pause":
            faults.set_paused(node_id, True)
        elif kind == "delay":
            faults.delay(node_id, delay, None)
        else:
            getattr(faults, kind)(node_id)
