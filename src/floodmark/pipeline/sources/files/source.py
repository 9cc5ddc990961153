"""Files as a source whose batches are whole files."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from pyspark.sql import DataFrame, SparkSession, functions

from floodmark.errors import FloodmarkError, warn
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.formats.json.fit import fields_of
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.names import literal
from floodmark.pipeline.sinks.topic.keys import field_key, key_names, object_key
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.column_names import column_for
from floodmark.pipeline.sources.files.conventions import Conventions
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.listing import list_files
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.records import Records, read_records
from floodmark.pipeline.sources.files.sent import SentFiles
from floodmark.pipeline.topic import Topic

# A file is never split between transactions, so one that is larger goes alone.
MAX_BYTES_IN_A_BATCH = 512 * 1024 * 1024
MAX_FILES_IN_A_BATCH = 1000
# With --follow, a file must stay as it is for this long before it counts as complete.
POLL_SECONDS = 2.0
_DEFAULT_BATCH_BYTES = 1024 * 1024
_FRAMING_BYTES = 128
_MAX_FIELDS = 10_000


@dataclass(slots=True)
class FileSource:
    """Its rows are encoded records, in the types that their topic has so far."""

    spark: SparkSession
    progress: Progress
    names: Sequence[str]
    files: list[InputFile]
    options: FileOptions
    target: Target | None
    key: Sequence[str] = ()
    skip_bad: bool = False
    follow: bool = False
    topics: Sequence[Topic] = ()

    def read_all(self) -> Batch:
        return self._batch(self.records(self.required_files(), Conventions()))

    def required_files(self) -> list[InputFile]:
        if not self.files:
            raise FloodmarkError(f"there are no files at {', '.join(self.names)}")
        return self.files

    def read_from(self, checkpoint: Checkpoint, first: int) -> Iterator[Batch]:
        sent = SentFiles(self.spark, checkpoint, first)
        while True:
            for files in _in_batches(sent.unsent(self._complete_files())):
                plan = sent.plan(files)
                records = self.records(files, sent.conventions)
                plan = {**plan, "conventions": asdict(records.conventions)}
                yield replace(self._batch(records), plan=plan)
                sent.add(plan)
            if not self.follow:
                return

    def _complete_files(self) -> list[InputFile]:
        if not self.follow:
            return self.files
        self.progress.step = Step("Waiting for files")
        time.sleep(POLL_SECONDS)
        earlier, self.files = set(self.files), list_files(self.spark, self.names)
        return [file for file in self.files if file in earlier]

    def records(self, files: Sequence[InputFile], conventions: Conventions) -> Records:
        self.progress.step = Step("Checking the files")
        topic = self.target and self.target.topic
        max_bytes = (topic.max_batch_bytes() if topic else _DEFAULT_BATCH_BYTES) - _FRAMING_BYTES
        return read_records(
            self.spark,
            files,
            self.options,
            key=self.key,
            known=self.target.known_types() if self.target else None,
            conventions=conventions,
            max_bytes=max_bytes if self.target else None,
            keep_going=self.skip_bad,
        )

    def _batch(self, records: Records) -> Batch:
        for note in records.notes:
            warn(note)
        bad = records.rejects
        return Batch(
            self._keyed(records),
            # Files without rows say nothing of the types.
            schema=records.schema if records.count else None,
            count=lambda: Counts(read=records.count + records.rejected, rejected=records.rejected),
            rejects=None if bad is None else lambda: bad,
            records_to_read=records.count,
            expected_rows=records.count,
        )

    def _keyed(self, records: Records) -> DataFrame:
        """The readers take a key from one column, and leave it null where that is."""
        rows, is_table = records.frame, self.target is not None and self.target.is_compacted()
        is_one_column = len(self.key) == 1 and "," not in self.key[0]
        if not self.key or (is_one_column and not is_table):
            return rows
        if records.schema is not None:
            columns = records.schema.names
        else:
            fields = (
                rows.selectExpr("explode(json_object_keys(value))").distinct().limit(_MAX_FIELDS)
            )
            columns = [name for (name,) in fields.collect()]
        names = (
            [column_for("--key", name, columns) for name in key_names(self.key, columns)]
            if records.count
            else []
        )
        key = object_key(functions.col("value"), names)
        if len(names) == 1:
            own = (
                functions.col("key")
                if is_one_column
                else functions.expr(
                    f"string({fields_of('parse_json(value)')}[{literal(names[0])}])"
                )
            )
            key = field_key(functions.col("value"), names[0], own) if is_table else own
        return rows.withColumn("key", key)


def _in_batches(files: list[InputFile]) -> Iterator[list[InputFile]]:
    batch: list[InputFile] = []
    size = 0
    for file in files:
        if batch and (
            size + file.size > MAX_BYTES_IN_A_BATCH or len(batch) == MAX_FILES_IN_A_BATCH
        ):
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += file.size
    if batch:
        yield batch
