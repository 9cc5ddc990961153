"""The `floodmark` command, with kill -9 at a step: `python -m tests.support.dying STEP ...`.

A step is one of the names below, or a number: the command then dies after that many of the actions
that change something outside it.
"""

import itertools
import os
import signal
import sys
import threading
import time

from floodmark.cli.main import main
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.location import LocalLocation
from floodmark.pipeline.s3.location import S3Location
from floodmark.pipeline.sinks.folder import OutputFolder
from floodmark.pipeline.sinks.table.delta import DeltaTable
from floodmark.pipeline.sinks.table.files import TableFiles
from floodmark.pipeline.sinks.table.iceberg import IcebergTable
from floodmark.pipeline.sinks.topic.markers import GroupMarker, TopicMarker
from floodmark.pipeline.sinks.topic.packed import PackedBatch
from floodmark.pipeline.sinks.topic.transaction import Transactions

ACTIONS = [
    (LocalLocation, "move_to"),
    (LocalLocation, "delete"),
    (LocalLocation, "create"),
    *((S3Location, method) for method in ("_write", "create", "remove")),
    (DeltaTable, "commit"),
    (IcebergTable, "commit"),
    (OutputFolder, "_check_undisturbed"),
    (PackedBatch, "pack"),
    (PackedBatch, "send"),
    (Transactions, "ask"),
]


def die(*_):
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


def die_while_sending(transactions, *_):
    topic = transactions.topic
    before = topic.offsets(committed=False)
    die_when(lambda: topic.offsets(committed=False) != before)


def die_while_writing(output):
    folder = os.path.dirname(str(output.folder))
    die_when(
        lambda: any(name.endswith(".parquet") for *_, names in os.walk(folder) for name in names)
    )


def with_rows(owner, method, action=die):
    """A new checkpoint's first marker takes these steps too, without rows."""
    after(PackedBatch, "pack", lambda _: after(owner, method, action))


def arm(step):
    match step:
        case "take_over":
            after(Transactions, "take_over", die)
        case "marker":
            after(TopicMarker, "read", die)
        case "open":
            with_rows(Transactions, "add_partitions")
        case "sending":
            with_rows(Transactions, "add_partitions", die_while_sending)
        case "sent":
            after(PackedBatch, "send", die)
        case "mark":
            with_rows(TopicMarker, "write")
            with_rows(GroupMarker, "write")
        case "commit" | "finish":
            with_rows(Transactions, step)
        case "writing":
            after(OutputFolder, "_empty_staging", die_while_writing)
        case "plan":
            after(Checkpoint, "plan", die)
        case "moving":
            after(LocalLocation, "move_to", lambda _, to: to.name.endswith(".parquet") and die())
        case "publish":
            after(OutputFolder, "publish", lambda self, *_: self.folder.name == "out" and die())
        case "files":
            after(TableFiles, "write", die)
        case "committed":
            for owner in (DeltaTable, IcebergTable):
                after(owner, "commit", lambda table, *_: table.load().files() and die())
        case _:
            left = itertools.count(int(step) - 1, -1)
            for owner, method in ACTIONS:
                after(owner, method, lambda *_: next(left) or die())


if __name__ == "__main__":
    arm(sys.argv.pop(1))
    main()
