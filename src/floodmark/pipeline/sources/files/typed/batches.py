"""A task's work: read a typed file with its format's library, in types that Spark has."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy
import pyarrow

from floodmark.pipeline.sources.files.input_file import InputFile
from floodmark.pipeline.sources.files.options import Format, format_of
from floodmark.pipeline.sources.files.streams import Stream, opened, read_errors
from floodmark.pipeline.sources.files.tasks import Batches, as_result
from floodmark.pipeline.sources.files.typed import arrow, avro, delta, iceberg, orc, parquet
from floodmark.pipeline.sources.files.typed.arrow_types import (
    HAS_INTERVALS,
    Converter,
    may_have_nanoseconds,
)

_READERS: dict[Format, Callable[[Stream], Any]] = {
    Format.PARQUET: parquet.read,
    Format.ARROW: arrow.read,
    Format.ORC: orc.read,
    Format.AVRO: avro.read,
}
_MAX_ROWS_IN_A_BATCH = 10_000


@dataclass(frozen=True, slots=True)
class BatchReader:
    files: Sequence[InputFile]
    format: Format | None
    with_nanoseconds: frozenset[str] = frozenset()
    """The columns whose timestamps become text."""

    def declared(self, rank: int, remote: Stream | None) -> Any:
        with self._open(rank, remote) as reader:
            return reader.schema

    def converted_schema(self, rank: int, declared: Any) -> Any:
        with read_errors(self.files[rank]):
            empty = [pyarrow.nulls(0, field.type) for field in declared]
            return self._converted(rank, 0, declared, empty).schema

    def read(self, rank: int, remote: Stream | None) -> Iterator[Any]:
        """Yield `rank`, `row`, and the file's columns, named by their places."""
        with self._open(rank, remote) as reader:
            rows = 0
            for batch in reader:
                for start in range(0, len(batch), _MAX_ROWS_IN_A_BATCH):
                    some = batch.slice(start, _MAX_ROWS_IN_A_BATCH)
                    yield self._converted(rank, rows, reader.schema, some.columns)
                    rows += len(some)

    def find_nanoseconds(self, rank: int, remote: Stream | None) -> Batches:
        """pandas counts nanoseconds by default, though few values have any."""
        with self._open(rank, remote) as reader:
            fields = {each: Converter() for each in reader.schema if may_have_nanoseconds(each)}
            for batch in reader:
                for field, converter in fields.items():
                    converter.convert(batch[field.name], field)
        return as_result({field.name for field, each in fields.items() if each.has_cut_nanoseconds})

    def _converted(self, rank: int, rows_before: int, declared: Any, columns: list[Any]) -> Any:
        has_intervals = HAS_INTERVALS in (declared.metadata or {})
        arrays = {
            f"c{place}": Converter(has_intervals, field.name in self.with_nanoseconds).convert(
                array, field
            )
            for place, (array, field) in enumerate(zip(columns, declared, strict=True))
        }
        count = len(columns[0])
        numbers = numpy.arange(rows_before + 1, rows_before + count + 1)
        return pyarrow.record_batch(
            {"rank": numpy.full(count, rank, "int32"), "row": numbers, **arrays}
        )

    @contextmanager
    def _open(self, rank: int, remote: Stream | None) -> Iterator[Any]:
        file = self.files[rank]
        if file.table:
            with read_errors(file):
                yield (iceberg if file.table.kind == iceberg.KIND else delta).read(file.table)
        else:
            with opened(file, remote) as stream:
                yield _READERS[format_of(str(file), self.format)](stream)
