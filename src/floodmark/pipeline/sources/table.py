"""A program's own table as a source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.spark.launch import ignoring_pandas_warning
from floodmark.pipeline.topic import Topic


@dataclass(frozen=True, slots=True)
class TableSource:
    """It is a single batch, so under a checkpoint it is written once."""

    batch: Batch
    topics: Sequence[Topic] = ()

    def read_all(self) -> Batch:
        return self.batch

    def read_from(self, checkpoint: Checkpoint, first: int) -> Iterator[Batch]:
        if first == 0:
            yield self.batch


def from_pandas(spark: SparkSession, frame: Any) -> DataFrame:
    """Go by way of Arrow: Spark's own conversion makes NaN of a missing value, and adds a zone."""
    import pyarrow
    from pyspark.sql.pandas.types import from_arrow_schema

    try:
        # An index with a name holds data, as after `groupby`.
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        table = pyarrow.Table.from_pandas(frame.reset_index(levels), preserve_index=False)
        table = table.cast(pyarrow.schema((f.name, _spark_type(f.type)) for f in table.schema))
        with ignoring_pandas_warning():
            schema = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
            return spark.createDataFrame(table, schema)
    except (pyarrow.ArrowException, ValueError, TypeError) as error:
        reason = "; ".join(map(str, error.args)) or str(error)
        raise UsageError(f"cannot convert the pandas DataFrame: {reason}") from error


def _spark_type(kind: Any) -> Any:
    """Return the nearest type that Spark has. Arrow refuses a cast that would change a value."""
    import pyarrow

    if pyarrow.types.is_dictionary(kind):
        return _spark_type(kind.value_type)
    if pyarrow.types.is_timestamp(kind):
        return pyarrow.timestamp("us", kind.tz)
    if pyarrow.types.is_duration(kind):
        return pyarrow.duration("us")
    if pyarrow.types.is_unsigned_integer(kind):
        return pyarrow.decimal128(20, 0) if kind.bit_width == 64 else pyarrow.int64()
    return pyarrow.float32() if kind == pyarrow.float16() else kind
