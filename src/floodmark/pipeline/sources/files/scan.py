"""What every format's reader is given, and what it returns."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from floodmark.pipeline.sinks.topic.keys import key_names
from floodmark.pipeline.sources.files import streams
from floodmark.pipeline.sources.files.column_names import ColumnNames, column_for
from floodmark.pipeline.sources.files.conventions import Conventions
from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.options import FileOptions, Format, format_of
from floodmark.pipeline.sources.files.text import declared_encoding
from floodmark.pipeline.spark.filesystems import locate


@dataclass(frozen=True, slots=True)
class FileScan:
    spark: SparkSession
    files: Sequence[InputFile]
    """A file's index here is its rank."""
    options: FileOptions
    schema: StructType | None
    """From --schema."""
    key: Sequence[str]
    known: StructType
    """The types that the topic has so far."""
    conventions: Conventions
    max_bytes: int | None
    keep_going: bool

    def format_of(self, rank: int) -> Format:
        return format_of(str(self.files[rank]), self.options.format)

    def column_names(self) -> ColumnNames:
        return ColumnNames((self.schema or self.known).names)

    def key_columns(self, names: Sequence[str]) -> list[str]:
        return [column_for("--key", name, names) for name in key_names(self.key, names)]

    def open_text(self, rank: int) -> AbstractContextManager[streams.Stream]:
        """For the driver, which reads only a file's first rows."""
        file = self.files[rank]
        return streams.opened(file, remote_stream(self.spark, file), decompress=True)

    def encoding_of(self, rank: int) -> str | None:
        with self.open_text(rank) as stream:
            return declared_encoding(self.files[rank], stream.read(8), self.options.encoding)


@dataclass(frozen=True, slots=True)
class Records:
    frame: DataFrame
    """The good rows: `key`, `value` and the `rank` of their file. Ordered by Spark's partition
    and the position in it, a file's rows are in the file's order."""
    count: int
    schema: StructType | None
    """None for JSON that goes as it is."""
    rejects: DataFrame | None = None
    """`file`, `row`, `bytes`, `text` and `reason`."""
    rejected: int = 0
    notes: Sequence[str] = ()
    """Decisions that every run tells of, since they may surprise."""
    decisions: Sequence[str] = ()
    """The others, which a preview shows."""
    conventions: Conventions = field(default_factory=Conventions)


def remote_stream(spark: SparkSession, file: InputFile) -> streams.Stream | None:
    return None if file.is_local else streams.stream_of(locate(spark, file.address), file.size)


def by_file(files: Sequence[InputFile], said: Mapping[int, Sequence[str]]) -> list[str]:
    """Given the sentences about each rank, say each once, with the files that it is true of."""
    ranks: dict[str, list[int]] = {}
    for rank, sentences in sorted(said.items()):
        for sentence in sentences:
            ranks.setdefault(sentence, []).append(rank)
    return [
        f"{files[first]}{f' and {len(others):,} more' if others else ''}: {sentence}"
        for sentence, (first, *others) in ranks.items()
    ]
