"""Run a reader in Spark's tasks: on whole files, or on their lines."""

import functools
import io
import itertools
import pickle
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy
import pyarrow
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructType

from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.options import COMPRESSED_ENDINGS, ending_of
from floodmark.pipeline.sources.files.scan import FileScan
from floodmark.pipeline.sources.files.streams import Stream, opened
from floodmark.pipeline.sources.files.text import is_wide, lines_of
from floodmark.pipeline.spark.filesystems import as_pattern, file_uri
from floodmark.pipeline.spark.literals import small_table
from floodmark.pipeline.spark.shipping import map_in_arrow

# Spark would give a smaller file to one task, and that can as well open it itself.
MIN_BYTES_TO_SPLIT = 4 * 1024 * 1024
RESULTS = "result BINARY"


class Part(NamedTuple):
    """The share of a file that one task reads."""

    rank: int
    start: int = 0  # in bytes


Batches: TypeAlias = Iterable[Any]
FileReader: TypeAlias = Callable[[int, Stream | None], Batches]
"""Takes a file's rank, and its bytes unless the task can open it."""
LineReader: TypeAlias = Callable[[Part, Iterator[bytes]], Batches]


def map_files(
    scan: FileScan, ranks: Sequence[int], read: FileReader, columns: str | StructType
) -> DataFrame:
    """Python cannot open Hadoop's addresses, so Spark hands it such a file whole."""
    spark = scan.spark
    direct = [rank for rank in ranks if scan.files[rank].is_local or scan.files[rank].table]
    frames = []
    if direct:
        tasks = min(len(direct), 2 * spark.sparkContext.defaultParallelism)
        reader = functools.partial(_read_direct, direct, read)
        frames.append(map_in_arrow(spark.range(0, len(direct), 1, tasks), reader, columns))
    if remote := sorted(set(ranks) - set(direct)):
        contents = spark.read.format("binaryFile").load(spark_paths(scan, remote))
        contents = with_rank(scan, contents, remote).select("rank", "content")
        frames.append(map_in_arrow(contents, functools.partial(_read_contents, read), columns))
    return functools.reduce(DataFrame.union, frames)


def map_lines(
    scan: FileScan,
    encodings: Mapping[int, str | None],
    read: LineReader,
    columns: str,
    unsplit: Collection[int] = (),
) -> DataFrame:
    """Read the files of these ranks. Several tasks share a large one, unless it is `unsplit`."""
    whole, split, ordered = [], list[int](), list[int]()
    for rank, encoding in encodings.items():
        file = scan.files[rank]
        if not _spark_finds_lines(file, encoding) or (
            file.is_local and (file.size < MIN_BYTES_TO_SPLIT or rank in unsplit)
        ):
            whole.append(rank)
        else:
            (ordered if rank in unsplit else split).append(rank)

    lines = [_lines(scan, split)] if split else []
    if ordered:
        numbered = _lines(scan, ordered).withColumn("n", functions.monotonically_increasing_id())
        in_order = numbered.repartition("rank").sortWithinPartitions("rank", "start", "n")
        lines.append(in_order.selectExpr("rank", "0L AS start", "line"))
    frames = [map_in_arrow(each, functools.partial(_read_parts, read), columns) for each in lines]
    if whole:
        reader = functools.partial(_read_lines, scan.files, encodings, read)
        frames.append(map_files(scan, whole, reader, columns))
    return functools.reduce(DataFrame.union, frames)


def as_result(value: object) -> Batches:
    """Return a task's small finding as a row of `RESULTS`."""
    return [pyarrow.record_batch({"result": [pickle.dumps(value)]})]


def results_of(frame: DataFrame) -> list[Any]:
    return [pickle.loads(result) for (result,) in frame.collect()]


def first_rows(counts: Mapping[Part, int]) -> dict[Part, int]:
    """Given how many rows each part has, return the number of its first row within its file."""
    firsts = {}
    for _, parts in itertools.groupby(sorted(counts), key=lambda part: part.rank):
        number = 1
        for part in parts:
            firsts[part] = number
            number += counts[part]
    return firsts


def spark_paths(scan: FileScan, ranks: Iterable[int]) -> list[str]:
    return list(dict.fromkeys(as_pattern(scan.files[rank].address) for rank in ranks))


def with_rank(scan: FileScan, rows: DataFrame, ranks: Sequence[int]) -> DataFrame:
    """Add `rank` to rows that Spark has read from these files. The rows keep their order."""
    if len(ranks) == 1:
        return rows.withColumn("rank", functions.lit(ranks[0]))
    table = [
        {"path": file_uri(scan.spark, scan.files[rank].address), "rank": rank} for rank in ranks
    ]
    if "file_path" not in rows.columns:
        rows = rows.withColumn("file_path", rows.metadataColumn("_metadata")["file_path"])
    known = small_table(scan.spark, table, "path STRING, rank INT").toDF("file_path", "rank")
    # Were Spark to spell a path in another way, an inner join would drop its rows unseen.
    rank = "coalesce(rank, raise_error(concat('rows from an unlisted file: ', file_path)))"
    return rows.join(known, "file_path", "left").withColumn("rank", functions.expr(rank))


def _spark_finds_lines(file: InputFile, encoding: str | None) -> bool:
    """A compressed file cannot be shared, and Python is stricter about one that was cut short."""
    ending = ending_of(file.address)
    is_plain = ending not in COMPRESSED_ENDINGS or (ending == ".gz" and not file.is_local)
    return is_plain and file.member is None and not is_wide(encoding)


def _lines(scan: FileScan, ranks: Sequence[int]) -> DataFrame:
    lines = scan.spark.read.text(spark_paths(scan, ranks)).selectExpr(
        "_metadata.file_path", "_metadata.file_block_start AS start", "binary(value) AS line"
    )
    return with_rank(scan, lines, ranks).select("rank", "start", "line")


def _read_direct(ranks: Sequence[int], read: FileReader, batches: Batches) -> Iterator[Any]:
    for batch in batches:
        for index in batch["id"].to_pylist():
            yield from read(ranks[index], None)


def _read_contents(read: FileReader, batches: Batches) -> Iterator[Any]:
    for batch in batches:
        for rank, content in zip(batch["rank"], batch["content"], strict=True):
            yield from read(rank.as_py(), io.BytesIO(content.as_py()))


def _read_lines(
    files: Sequence[InputFile],
    encodings: Mapping[int, str | None],
    read: LineReader,
    rank: int,
    remote: Stream | None,
) -> Iterator[Any]:
    with opened(files[rank], remote, decompress=True) as stream:
        yield from read(Part(rank), lines_of(stream, encodings[rank]))


def _read_parts(read: LineReader, batches: Batches) -> Iterator[Any]:
    for part, runs in itertools.groupby(_runs(batches), key=lambda run: run[0]):
        yield from read(part, itertools.chain.from_iterable(lines for _, lines in runs))


def _runs(batches: Batches) -> Iterator[tuple[Part, Iterable[bytes]]]:
    """Cut each batch of lines where another part begins."""
    for batch in filter(len, batches):
        ranks, starts, lines = (each.to_numpy(zero_copy_only=False) for each in batch.columns)
        cuts = numpy.flatnonzero(numpy.diff(ranks) | numpy.diff(starts)) + 1
        for first, stop in itertools.pairwise([0, *cuts, len(lines)]):
            yield Part(int(ranks[first]), int(starts[first])), lines[first:stop]
