"""A topic to Parquet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pyspark.sql import SparkSession, functions

from floodmark.admin.client import Admin
from floodmark.errors import FloodmarkError
from floodmark.pipeline.connector import read_ranges
from floodmark.pipeline.failures import explained_failures
from floodmark.pipeline.json_values import decode_rows, infer_table, problem_with
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.row_checks import check_rows
from floodmark.pipeline.schemas import parse_schema


@dataclass(frozen=True, slots=True)
class ExportResult:
    rows: int
    tombstones: int


@dataclass(frozen=True, slots=True)
class ExportJob:
    bootstrap_servers: str
    topic: str
    offsets: tuple[range, ...]
    schema: str | None

    @classmethod
    def plan(cls, bootstrap_servers: str, topic: str, *, schema: str | None = None) -> Self:
        """Fix what will be exported: the records that the topic holds now."""
        with Admin(bootstrap_servers) as admin:
            if admin.describe_topic(topic) is None:
                raise FloodmarkError(f"there is no topic {topic} at {bootstrap_servers}")
            return cls(bootstrap_servers, topic, tuple(admin.offsets(topic)), schema)

    def run(self, spark: SparkSession, folder: Path, progress: Progress) -> ExportResult:
        with explained_failures(f"cannot export topic {self.topic}"):
            return self._export(spark, folder, progress)

    def _export(self, spark: SparkSession, folder: Path, progress: Progress) -> ExportResult:
        schema = parse_schema(self.schema)
        # Only a bound for the progress bar: compaction and transactions leave gaps.
        most_rows = sum(map(len, self.offsets))
        place = functions.format_string("partition %d, offset %d", "partition", "offset")
        records = read_ranges(spark, self.bootstrap_servers, self.topic, self.offsets).select(
            place.alias("place"), functions.col("value").cast("string").alias("text")
        )
        text = functions.col("text")
        objects = records.where(text.isNotNull())

        progress.step = Step(f"Checking {self.topic}", most_rows)
        summary = check_rows(
            records.withColumn(
                "problem", functions.when(text.isNotNull(), problem_with(text, schema))
            ),
            functions.count(text).alias("objects"),
            functions.json_object_keys(functions.first(text, ignorenulls=True)).alias("names"),
        )
        if schema is None:
            if not summary.objects:
                raise FloodmarkError(
                    f"topic {self.topic} holds no rows; with --schema, an empty table is written"
                )
            progress.step = Step("Inferring the types", most_rows)
            table = infer_table(objects, summary.names)
        else:
            table = decode_rows(objects, schema)

        progress.step = Step("Writing Parquet", most_rows)
        table.write.parquet(str(folder), mode="append")
        return ExportResult(rows=summary.objects, tombstones=summary.rows - summary.objects)
