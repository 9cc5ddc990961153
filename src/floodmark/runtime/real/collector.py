"""Keeps Python's garbage collector from stalling the event loop.

A full collection walks every object, and a node with thousands of logs has hundreds of thousands.
So whatever survives one is left out of the next, except for one every few minutes.
"""

import gc
import time

THOROUGH_INTERVAL = 600.0
OLDEST_GENERATION = 2


def skip_old_objects() -> None:
    thorough_at = time.monotonic()

    def around_collection(phase: str, details: dict[str, int]) -> None:
        nonlocal thorough_at
        if details["generation"] < OLDEST_GENERATION:
            return
        if phase == "stop":
            gc.freeze()
        elif time.monotonic() - thorough_at > THOROUGH_INTERVAL:
            thorough_at = time.monotonic()
            gc.unfreeze()

    gc.freeze()
    gc.callbacks.append(around_collection)
