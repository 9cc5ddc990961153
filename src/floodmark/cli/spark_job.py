"""What the commands that run on Spark share: their options, a progress bar and a clean end."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from floodmark.errors import FloodmarkError

if TYPE_CHECKING:
    from floodmark.pipeline.progress import Progress

Master = Annotated[
    str | None,
    typer.Option("--master", metavar="URL", help="Where Spark runs.", show_default="local[*]"),
]
SparkSettings = Annotated[
    list[str] | None, typer.Option("--conf", metavar="NAME=VALUE", help="A Spark setting.")
]
Schema = Annotated[
    str | None,
    typer.Option(
        "--schema",
        metavar="DDL",
        help="Every column and its type, as in 'id BIGINT, day DATE'.",
        show_default="inferred",
    ),
]

_REFRESH_SECONDS = 0.25


@contextmanager
def running_job() -> Iterator["Progress"]:
    """Show the job's progress, and turn Ctrl-C and SIGTERM into a one-line failure."""
    # PySpark and Py4J log a stack trace for each error that they also raise.
    logging.disable()
    # A script's background jobs inherit an ignored SIGINT.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    aftermath = ""
    try:
        from floodmark.pipeline.progress import Progress

        progress = Progress()
        try:
            with _progress_bar(progress):
                yield progress
        finally:
            aftermath = f"; {progress.step.if_stopped}" if progress.step.if_stopped else ""
    except KeyboardInterrupt:
        raise FloodmarkError(f"interrupted{aftermath}") from None
    except FloodmarkError as error:
        raise type(error)(f"{error}{aftermath}") from error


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
    )
    finished = threading.Event()

    def follow() -> None:
        while not finished.is_set():
            step = progress.step
            task = bar.add_task(step.description, total=step.total_rows)
            while progress.step is step and not finished.wait(_REFRESH_SECONDS):
                bar.update(task, completed=progress.rows_done(), refresh=True)
            bar.remove_task(task)

    follower = threading.Thread(target=follow, daemon=True)
    with bar:
        follower.start()
        try:
            yield
        finally:
            finished.set()
            follower.join()
