"""A node that logs each long turn of its event loop: `python -m ... FILE.properties`."""

import asyncio
import sys
import time

from floodmark.cluster.serving import load_config, serve

TICK = 0.001
WORTH_LOGGING_MS = 2
SETTINGS = {"log.retention.check.interval.ms": "2000"}


def tick(processor_before: float, before: float) -> None:
    """A timer runs only between turns, so the time since the last bounds every step in between."""
    processor, now = time.thread_time(), time.monotonic()
    if 1000 * (now - before) > WORTH_LOGGING_MS:
        print(f"turn {1000 * (processor - processor_before)} {1000 * (now - before)}", flush=True)
    asyncio.get_running_loop().call_later(TICK, tick, processor, now)


if __name__ == "__main__":
    serve(load_config(sys.argv[1], SETTINGS), lambda _: tick(time.thread_time(), time.monotonic()))
