"""Many seeds, on all cores, and what they came to."""

import hashlib
import multiprocessing
import os
import signal
from collections import Counter
from collections.abc import Iterator

from floodmark.runtime.marks import Mark
from floodmark.sim.run import Run, run_seed


def run_seeds(seeds: range) -> Iterator[Run]:
    """Yield the runs in the order of their seeds."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(len(seeds), cores or 1)
    if workers == 1:
        yield from map(run_seed, seeds)
        return
    # Ctrl-C reaches the whole process group, and only this process should act on it.
    quietly = (signal.SIGINT, signal.SIG_IGN)
    with multiprocessing.get_context("spawn").Pool(workers, signal.signal, quietly) as pool:
        yield from pool.imap(run_seed, seeds)


class Summary:
    def __init__(self) -> None:
        self.runs = 0
        self.failed: list[Run] = []
        self.counts: Counter[str] = Counter()
        self.reached: Counter[Mark] = Counter()
        """In how many runs each mark was reached."""
        self._digest = hashlib.blake2b(digest_size=16)

    def add(self, run: Run) -> None:
        self.runs += 1
        self.counts.update(run.counts)
        self.reached.update(run.marks.keys())
        self._digest.update(run.digest.encode())
        if run.failure is not None:
            self.failed.append(run)

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()
