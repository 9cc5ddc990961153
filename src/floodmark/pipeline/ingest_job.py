"""Files to a topic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pyspark.sql import SparkSession

from floodmark.admin.client import Admin
from floodmark.admin.topics import check_writable
from floodmark.errors import UsageError
from floodmark.pipeline.connector import write_at_least_once
from floodmark.pipeline.failures import explained_failures
from floodmark.pipeline.file_records import read_records
from floodmark.pipeline.input_files import InputFiles, find_input_files
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schemas import parse_schema

# A retried task would double its rows without a word. Failing is the lesser harm.
SPARK_SETTINGS = {"spark.task.maxFailures": "1", "spark.speculation": "false"}


@dataclass(frozen=True, slots=True)
class IngestResult:
    rows: int
    kept_as_text: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class IngestJob:
    files: InputFiles
    bootstrap_servers: str
    topic: str
    key: str | None
    schema: str | None
    partitions: int | None

    @classmethod
    def plan(
        cls,
        paths: Sequence[str],
        bootstrap_servers: str,
        topic: str,
        *,
        key: str | None = None,
        schema: str | None = None,
        partitions: int | None = None,
    ) -> Self:
        """Check what can be checked without Spark, which takes seconds to start."""
        check_writable(topic)
        files = find_input_files(paths)
        with Admin(bootstrap_servers) as admin:
            existing = admin.describe_topic(topic)
        if existing is not None and partitions not in (None, len(existing)):
            raise UsageError(
                f"topic {topic} exists, and its partition count is {len(existing)}, "
                f"not {partitions}: leave out --partitions"
            )
        return cls(files, bootstrap_servers, topic, key, schema, partitions)

    def run(self, spark: SparkSession, progress: Progress) -> IngestResult:
        progress.step = Step("Checking the files")
        records = read_records(spark, self.files, self.key, parse_schema(self.schema))
        with Admin(self.bootstrap_servers) as admin:
            admin.create_topic(self.topic, self.partitions, exist_ok=True)

        warning = f"topic {self.topic} may hold some of the rows, which a rerun would send again"
        progress.step = Step(f"Writing to {self.topic}", records.count, if_stopped=warning)
        with explained_failures(f"cannot write to topic {self.topic}"):
            write_at_least_once(records.frame, self.bootstrap_servers, self.topic)
        return IngestResult(records.count, records.kept_as_text)
