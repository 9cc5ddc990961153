"""The sink's first stage, in a task: rows to compressed record batches. It sends nothing."""

import itertools
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow
from pyspark import TaskContext

from floodmark.errors import FloodmarkError
from floodmark.protocol.batch import HEADER_BYTES, TRANSACTIONAL, new_header, with_records
from floodmark.protocol.compression import Codec
from floodmark.protocol.record_pack import Cells, RecordPack

PACKED = "partition INT, rank INT, task INT, number BIGINT, batch BINARY"
_TYPES = (pyarrow.int32(), pyarrow.int32(), pyarrow.int32(), pyarrow.int64(), pyarrow.binary())
_USUAL_BYTES = 512 * 1024
# Nearly as fast as lz4 on JSON, with half the bytes to shuffle, send and replicate.
_ZSTD_LEVEL = 1


@dataclass(frozen=True, slots=True)
class Packer:
    """Takes the columns `key`, `value`, `timestamp`, `headers` and `rank`, or some of them."""

    partitions: int
    max_batch_bytes: int
    now_ms: int
    retention_ms: int | None = None
    """How long the topic keeps a record after its timestamp, if not for ever."""

    def __call__(self, tables: Iterable[Any]) -> Iterator[Any]:
        context = TaskContext.get()
        task = 0 if context is None else context.partitionId()
        numbers = itertools.count()
        for table in tables:
            rows = [
                (partition, rank, task, next(numbers), batch)
                for partition, rank, batch in self.batches(table)
            ]
            if rows:
                columns = map(pyarrow.array, zip(*rows, strict=True), _TYPES)
                names = [each.split()[0] for each in PACKED.split(",")]
                yield pyarrow.record_batch(list(columns), names=names)

    def batches(self, table: Any) -> Iterator[tuple[int, int, memoryview]]:
        """Yield each batch with its partition and its rows' rank."""
        if not table.num_rows:
            return
        rows = table.num_rows
        columns = dict(zip(table.schema.names, table.columns, strict=True))
        absent = pyarrow.nulls(rows, pyarrow.large_binary())
        header_starts, header_names, header_values = _repeated(0, rows + 1), absent, absent
        if "headers" in columns:
            headers = _whole(columns["headers"])
            header_starts = _numbers(headers.offsets)
            header_names, header_values = map(headers.values.field, ("key", "value"))
        timestamps = _repeated(self.now_ms, rows)
        if "timestamp" in columns:
            timestamps = _numbers(columns["timestamp"].fill_null(self.now_ms))
            self._check_retention(min(timestamps))
        pack = RecordPack(
            _cells(columns.get("key", absent)),
            _cells(columns["value"]),
            timestamps,
            header_starts,
            _cells(header_names),
            _cells(header_values),
        )
        runs = _runs(_numbers(columns["rank"])) if "rank" in columns else [(0, rows)]
        max_bytes = min(_USUAL_BYTES, self.max_batch_bytes - HEADER_BYTES)
        first = 0
        for rank, length in runs:
            stop = first + length
            for partition, row in enumerate(pack.place(first, stop, self.partitions)):
                while row >= 0:
                    row = pack.fill(row, max_bytes)
                    yield partition, rank, self._batch(pack)
            first = stop

    def _check_retention(self, oldest_ms: int) -> None:
        if self.retention_ms is not None and oldest_ms < self.now_ms - self.retention_ms:
            oldest = datetime.fromtimestamp(oldest_ms // 1000, UTC)
            raise FloodmarkError(
                f"a row's timestamp, {oldest:%Y-%m-%d %H:%M:%S} UTC, is older than the topic's "
                f"retention.ms ({self.retention_ms}) allows, so it would be deleted within "
                "minutes: raise retention.ms, or set it to -1"
            )

    def _batch(self, pack: RecordPack) -> memoryview:
        header = new_header(pack.count, pack.base_timestamp, pack.max_timestamp, TRANSACTIONAL)
        records = memoryview(pack.buffer)[: pack.size]
        # Bytes that do not compress grow a little, and may then be too many.
        for codec in (Codec.ZSTD, Codec.NONE):
            batch = with_records(header, records, codec, _ZSTD_LEVEL)
            if len(batch) <= self.max_batch_bytes:
                return batch
        raise FloodmarkError(
            f"a record of {pack.size:,} bytes is larger than the topic's max.message.bytes "
            f"({self.max_batch_bytes:,}), even compressed"
        )


def _runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    return [(number, len(list(run))) for number, run in itertools.groupby(numbers)]


def _whole(column: Any) -> Any:
    """A slice shares its parent's buffers, in which its rows do not come first."""
    return pyarrow.concat_arrays([column]) if column.offset else column


def _repeated(number: int, count: int) -> memoryview:
    return memoryview(array("q", [number]) * count)


def _numbers(column: Any) -> memoryview:
    wide = _whole(column if column.type == pyarrow.int64() else column.cast(pyarrow.int64()))
    return memoryview(wide.buffers()[1]).cast("B")[: 8 * len(wide)].cast("q")


def _cells(column: Any) -> Cells:
    bitmap, starts, data = (
        memoryview(each or b"").cast("B")
        for each in _whole(column.cast(pyarrow.large_binary())).buffers()
    )
    return Cells(bitmap, starts[: 8 * (len(column) + 1)].cast("q"), data)
