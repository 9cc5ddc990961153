"""Runs queries whose results are printed."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import typer

from floodmark.cli.pipeline.running import running_job
from floodmark.cli.tables import print_table
from floodmark.errors import FloodmarkError

if TYPE_CHECKING:
    from floodmark.pipeline.jobs.sql.job import SqlJob
    from floodmark.pipeline.progress import Progress
    from floodmark.pipeline.spark.commands import CommandSpark, SparkSession

MAX_PRINTED_ROWS = 1000


@dataclass(frozen=True, slots=True)
class QueryPrinter:
    spark: "CommandSpark"
    job_for: "Callable[[SparkSession, Progress, str], SqlJob]"
    as_json: bool

    def run(self, query: str) -> None:
        with running_job() as progress:
            from floodmark.pipeline.jobs.sql.job import as_objects, as_texts

            with self.spark.session(progress) as session:
                job = self.job_for(session, progress, query)
                result = job.result()
                if self.as_json:
                    _print_array(as_objects(result))
                else:
                    names, rows = result.columns, as_texts(result, MAX_PRINTED_ROWS + 1)

        if not self.as_json:
            with _until_the_reader_leaves():
                print_table(names, rows[:MAX_PRINTED_ROWS])
                sys.stdout.flush()
            if len(rows) > MAX_PRINTED_ROWS:
                note = f"These are the first {MAX_PRINTED_ROWS:,} rows; --json prints all."
                print(note, file=sys.stderr)
        if job.rejects is not None:
            counts = progress.counts
            print(f"Rows read: {counts.read:,}. Rejected: {counts.rejected:,}.", file=sys.stderr)
        if progress.held_back:
            raise FloodmarkError(progress.held_back)


def _print_array(objects: Iterable[str]) -> None:
    opening = "["
    for text in objects:
        # Only around the print: a pipe to the JVM can break too.
        with _until_the_reader_leaves():
            print(f"{opening}\n{text}", end="")
        opening = ","
    with _until_the_reader_leaves():
        print("[]" if opening == "[" else "\n]", flush=True)


@contextmanager
def _until_the_reader_leaves() -> Iterator[None]:
    """A reader such as `head` has all that it wants, which is no failure."""
    try:
        yield
    except BrokenPipeError:
        # Python would flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit from None
