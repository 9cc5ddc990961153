"""What the commands that run on Spark share: a progress bar, a clean end and a report."""

import functools
import json
import logging
import re
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from floodmark.cli.pipeline.interruptions import Interruptions
from floodmark.cli.tables import printable
from floodmark.errors import FloodmarkError, FloodmarkWarning

if TYPE_CHECKING:
    from floodmark.pipeline.counts import Counts
    from floodmark.pipeline.progress import Progress

_REFRESH_SECONDS = 0.25
_SPARK_MODULES = ("py4j", "pyspark")
# What follows this place in a message is the reason, and then the record's own text.
_PLACE = re.compile(r"partition \d+, offset \d+: ")
_ADVICE = {
    "the schema lacks": "to keep the field, add it to --schema, or give only --types",
    "the value of ": "--types sets another type",
    "": "--rejects DIR sets such records aside",
}


@contextmanager
def running_job(*, until_interrupted: bool = False) -> Iterator["Progress"]:
    """Show the job's progress and warnings, and end in one line on Ctrl-C or SIGTERM."""
    # PySpark and Py4J log a stack trace for each error that they also raise.
    logging.disable()
    interruptions = Interruptions()
    progress = None
    try:
        from floodmark.pipeline.progress import Progress

        progress = Progress()
        warnings.showwarning = functools.partial(_show_warning, set())
        progress.on_batch = _show_counts if until_interrupted else None
        with _progress_bar(progress):
            yield progress
    except (KeyboardInterrupt, Exception) as error:
        if isinstance(error, KeyboardInterrupt) or (interruptions.came and not _is_ours(error)):
            if progress is None or not until_interrupted:
                raise FloodmarkError("; ".join(["interrupted", *_notes(error)])) from None
        elif isinstance(error, FloodmarkError):
            raise type(error)(
                "; ".join([str(error), *(_notes(error) or _ways_on(error))])
            ) from error
        else:
            raise


def _is_ours(error: BaseException) -> bool:
    """Tell a failure while the job stops from what Py4J has made of the interruption."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ConnectionError) or type(cause).__module__.startswith(_SPARK_MODULES):
            return False
        cause = cause.__cause__ or cause.__context__
    return isinstance(error, FloodmarkError)


def _notes(error: BaseException) -> list[str]:
    return list(getattr(error, "__notes__", ()))


def _ways_on(error: FloodmarkError) -> list[str]:
    _, *reasons = _PLACE.split(str(error), maxsplit=1)
    return [_ADVICE[start] for reason in reasons for start in _ADVICE if re.match(start, reason)]


def _show_warning(shown: set[str], message: Warning | str, *_: object) -> None:
    if isinstance(message, FloodmarkWarning) and str(message) not in shown:
        shown.add(str(message))
        print(f"floodmark: {printable(str(message))}", file=sys.stderr)


def _show_counts(before: "Counts", now: "Counts") -> None:
    """A job that never ends has no report, and its log has no progress bar."""
    if now.set_aside() != before.set_aside() and not sys.stderr.isatty():
        print(f"floodmark: {now.read:,} rows read so far {now.set_aside()}", file=sys.stderr)


def report(progress: "Progress", output: str, json_fields: Mapping[str, str] | None) -> None:
    counts = progress.counts
    if json_fields is not None:
        totals = {
            "rows_read": counts.read,
            "rows_written": counts.written,
            "rows_rejected": counts.rejected,
            "rows_late": counts.late,
            "tombstones_skipped": counts.tombstones,
        }
        print(json.dumps({**json_fields, **totals}))
    else:
        print(
            f"Rows read: {counts.read:,}. Written to {output}: {counts.written:,}. "
            f"Rejected: {counts.rejected:,}."
        )
        if counts.late:
            print(f"Late, and set aside: {counts.late:,}.")
        if counts.tombstones:
            print(f"Records without a value (tombstones), skipped: {counts.tombstones:,}.")
    if progress.held_back:
        raise FloodmarkError(progress.held_back)


@contextmanager
def _progress_bar(progress: "Progress") -> Iterator[None]:
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    if not console.is_interactive:
        yield
        return

    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=sys.stdout.isatty(),
    )
    finished = threading.Event()

    def follow() -> None:
        while not finished.is_set():
            step = progress.step
            task = bar.add_task(step.description, total=step.total_rows)
            while progress.step is step and not finished.wait(_REFRESH_SECONDS):
                text = " ".join([step.description, progress.counts.set_aside()])
                bar.update(task, description=text, completed=progress.rows_done(), refresh=True)
            bar.remove_task(task)

    follower = threading.Thread(target=follow, daemon=True)
    with bar:
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
