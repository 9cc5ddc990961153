"""The `floodmark` command, with kill -9 at a step: `python -m tests.support.dying STEP ...`."""

import os
import signal
import sys
import threading
import time

from floodmark.cli.main import main
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.location import Location
from floodmark.pipeline.sinks.folder import OutputFolder
from floodmark.pipeline.sinks.topic.transaction import Transactions


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def after(owner, method, action):
    original = getattr(owner, method)

    def patched(self, *arguments):
        result = original(self, *arguments)
        action(self, *arguments)
        return result

    setattr(owner, method, patched)


def die_when(condition):
    def watch():
        while not condition():
            time.sleep(0.005)
        die()

    threading.Thread(target=watch, daemon=True).start()


def die_while_sending(transactions, _):
    topic = transactions._topic
    before = topic.offsets(committed=False)
    die_when(lambda: topic.offsets(committed=False) != before)


def die_while_writing(output):
    folder = os.path.dirname(str(output.folder))
    die_when(
        lambda: any(name.endswith(".parquet") for *_, names in os.walk(folder) for name in names)
    )


def arm(step):
    match step:
        case "take_over" | "marker" | "open":
            after(Transactions, step, lambda *_: die())
        case "sending":
            after(Transactions, "open", die_while_sending)
        case "sent":
            after(Transactions, "open", lambda *_: setattr(Transactions, "mark", lambda *_: die()))
        case "mark" | "commit" | "finish":
            # A new checkpoint's first marker takes these steps too, without rows.
            after(Transactions, "open", lambda *_: after(Transactions, step, lambda *_: die()))
        case "writing":
            after(OutputFolder, "_empty_staging", die_while_writing)
        case "plan":
            after(Checkpoint, "plan", lambda *_: die())
        case "moving":
            after(Location, "move_to", lambda _, target: target.name.startswith("part-") and die())
        case "publish":
            after(OutputFolder, "publish", lambda *_: die())
        case _:
            raise ValueError(step)


if __name__ == "__main__":
    arm(sys.argv.pop(1))
    main()
