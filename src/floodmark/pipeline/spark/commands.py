"""The Spark that a command runs on: the shared one where it can, else one of its own."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib import import_module
from typing import Self

from pyspark.sql import SparkSession

from floodmark.errors import warn
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.spark.errors import SPARK_ERRORS, spark_errors
from floodmark.pipeline.spark.launch import own_spark
from floodmark.pipeline.spark.plans import job_group, rows_read
from floodmark.pipeline.spark.settings import is_local, master_of
from floodmark.pipeline.spark.shared.client import shared_spark
from floodmark.pipeline.spark.shared.sockets import CannotShare
from floodmark.pipeline.spark.shared.specification import Specification

__all__ = ["CommandSpark", "SparkSession", "command_session"]


@contextmanager
def command_session(
    master: str | None, settings: Mapping[str, str], progress: Progress, *, shared: bool
) -> Iterator[SparkSession]:
    with CommandSpark(master, settings, shared=shared) as spark, spark.session(progress) as session:
        yield session


class CommandSpark:
    """Hands out sessions, one at a time. A Spark of its own lasts until it is closed."""

    def __init__(self, master: str | None, settings: Mapping[str, str], *, shared: bool) -> None:
        self._master, self._settings = master_of(master, settings), settings
        self._shared: Specification | None = None
        if shared and is_local(self._master):
            self._shared = Specification.for_this_command(self._master, settings)
        _skip_needless_imports()
        self._own: SparkSession | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @contextmanager
    def session(self, progress: Progress) -> Iterator[SparkSession]:
        """Spark's errors leave the block as FloodmarkError, and no work outlives it."""
        with ExitStack() as held:
            spark = self._shared_session(held, progress) or self._own_session(held, progress)
            group, context = job_group(spark), spark.sparkContext
            context.setJobGroup(group, group, interruptOnCancel=True)
            context.setLocalProperty("spark.scheduler.pool", group)
            progress.rows_read = partial(rows_read, spark)
            try:
                yield spark
            finally:
                progress.rows_read = None

    def _shared_session(self, held: ExitStack, progress: Progress) -> SparkSession | None:
        if self._shared is not None:
            try:
                return held.enter_context(shared_spark(self._shared, progress))
            except CannotShare as error:
                warn(f"this command starts a Spark of its own, since {error}")
                self._shared = None
        return None

    def _own_session(self, held: ExitStack, progress: Progress) -> SparkSession:
        if self._own is None:
            self._own = self._held.enter_context(own_spark(self._master, self._settings, progress))
        held.callback(self._cancel_jobs, self._own)
        held.enter_context(spark_errors())
        return self._own.newSession()

    @staticmethod
    def _cancel_jobs(spark: SparkSession) -> None:
        with suppress(*SPARK_ERRORS):
            spark.sparkContext.cancelAllJobs()


def _skip_needless_imports() -> None:
    """PySpark imports these to see whether it could convert their values, which takes 0.6 s.

    A command hands it none. Whatever needs one of them later still imports it.
    """
    hidden = [name for name in ("numpy", "pandas", "pyarrow") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("pyspark.testing.utils")
    finally:
        for name in hidden:
            del sys.modules[name]
