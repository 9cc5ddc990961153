"""Files to a topic."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError, UsageError, warn
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.identifiers import new_id, short_hash
from floodmark.pipeline.location import Location
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.schema.store import stored_schema
from floodmark.pipeline.sinks.rejects import Rejects
from floodmark.pipeline.sinks.topic.destination import Destination
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sources.files.listing import InputFile, list_files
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


@dataclass(frozen=True, slots=True)
class IngestJob:
    names: Sequence[str]
    destination: Destination
    options: FileOptions
    rejects: str | None = None
    checkpoint: str | None = None
    follow: bool = False

    def run(self, spark: SparkSession, progress: Progress) -> None:
        self._check_apart(spark)
        files = list_files(spark, self.names)
        if self.checkpoint is not None:
            self._resume(spark, self.checkpoint, files, progress)
            return
        if not files:
            raise FloodmarkError(f"there are no files at {', '.join(self.names)}")
        rejects = Rejects.at(spark, self.rejects, new_id())
        records = self._read(spark, files, self.destination.existing, progress)
        job = " ".join([self.destination.name, *(file.address for file in files)])
        job_id = short_hash(job)
        with TopicSink.once(self.destination.topic(), job_id) as sink:
            self._send(records, sink, rejects, progress)

    def _resume(
        self, spark: SparkSession, folder: str, files: list[InputFile], progress: Progress
    ) -> None:
        facts = {"job": "ingest", "key": self.options.key}
        topic, checkpoint = self.destination.with_checkpoint(Location.of(spark, folder), facts)
        with checkpoint.locked():
            sink = TopicSink.resume(topic, checkpoint)
            sent = SentFiles(checkpoint, sink.next_batch)
            rejects = Rejects.at(spark, self.rejects, checkpoint.id)
            if rejects is not None:
                rejects.retract(sink.next_batch)
            while True:
                complete = files
                if self.follow:
                    progress.step = Step("Waiting for files")
                    time.sleep(POLL_SECONDS)
                    earlier, files = set(files), list_files(spark, self.names)
                    complete = [file for file in files if file in earlier]
                for batch in _batches(sent.others(complete)):
                    records = self._read(spark, batch, topic, progress)
                    with sent.sending(batch):
                        self._send(records, sink, rejects, progress)
                if not self.follow:
                    return

    def _check_apart(self, spark: SparkSession) -> None:
        inputs = [Location.of(spark, name) for name in self.names]
        for flag, name in (("--checkpoint", self.checkpoint), ("--rejects", self.rejects)):
            if name is not None and any(map(Location.of(spark, name).is_within, inputs)):
                raise UsageError(f"{flag} {name} would be read as input: name a folder elsewhere")

    def _read(
        self, spark: SparkSession, files: list[InputFile], topic: Topic | None, progress: Progress
    ) -> Records:
        progress.step = Step("Checking the files")
        records = read_records(
            spark,
            files,
            self.options,
            known=stored_schema(topic) if topic else None,
            max_bytes=(topic.max_batch_bytes() if topic else _DEFAULT_BATCH_BYTES) - _FRAMING_BYTES,
            keep_going=self.rejects is not None,
        )
        for note in records.notes:
            warn(note)
        return records

    def _send(
        self, records: Records, sink: TopicSink, rejects: Rejects | None, progress: Progress
    ) -> None:
        if rejects is not None and records.rejects is not None:
            rejects.write(records.rejects, sink.next_batch)
        progress.step = Step(f"Writing to {sink.topic.name}", records.count)
        # Files without rows say nothing of the types.
        schema = records.schema if records.count else None
        written = sink.write(records.frame, schema, expected_rows=records.count)
        progress.counts += Counts(records.count + records.rejected, written, records.rejected)


def _batches(files: list[InputFile]) -> Iterator[list[InputFile]]:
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
