"""How far a job has come, for another thread to show."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from py4j.protocol import Py4JError  # type: ignore[import-untyped]

from floodmark.pipeline.counts import Counts

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@dataclass(frozen=True, slots=True)
class Step:
    description: str
    total_rows: int | None = None


class Progress:
    def __init__(self) -> None:
        self.step = Step("Connecting")
        self.counts = Counts()
        self.blockage: str | None = None
        """Why the job, though it did all it could, has not reached the end."""
        self.spark: SparkSession | None = None

    def rows_done(self) -> int | None:
        """Return the rows that the running stage has read, or None if no stage is running."""
        spark = self.spark
        if spark is None or self.step.total_rows is None:
            return None
        # PySpark's status tracker counts tasks, whose sizes differ.
        try:
            stages = spark._jsparkSession.sparkContext().statusStore().activeStages()
            return None if stages.isEmpty() else int(stages.head().inputRecords())
        except Py4JError:
            return None  # Spark is ending, and the job's own thread reports why.
