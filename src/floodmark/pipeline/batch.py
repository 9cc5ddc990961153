"""What a source hands to a sink."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from floodmark.pipeline.counts import Counts
from floodmark.pipeline.schema.conversion import Defaults


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows that are written together or not at all."""

    rows: DataFrame
    """In the form that the sink takes: a table for a folder, encoded records for a topic."""
    schema: StructType | None = None
    """The types behind encoded records, for the topic's later readers."""
    count: Callable[[], Counts] = Counts
    """What the source read. It is asked after the rows have been computed."""
    rejects: Callable[[], DataFrame] | None = None
    """The bad and late records, if `count` tells of any."""
    plan: Mapping[str, object] = field(default_factory=dict)
    """What the source must know of this batch when the job runs again."""
    records_to_read: int | None = None
    """For the progress bar."""
    expected_rows: int | None = None
    """If the source has counted its rows already, another count means that it has changed."""
    defaults: Defaults = field(default_factory=dict)
    """For the sink's earlier rows, if this batch has columns that they lack."""
