"""The times behind a query's watermark: those that would move it too far, and those it passed."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StructField, StructType, TimestampNTZType, TimestampType

from floodmark.pipeline.sources.topic.decoded import Decoded
from floodmark.pipeline.spark.sql_parser import Watermark, Window

# More than any time zone or ordinary clock is off.
_MAX_LEAD = "INTERVAL 1 DAY"
_COLUMN = "event_time"


def zoned(schema: StructType, watermarks: Sequence[Watermark]) -> StructType:
    """A watermark needs a time with a zone, so one without is taken as UTC."""
    names = {each.column.lower() for each in watermarks if each.column}
    return StructType(
        [
            StructField(each.name, TimestampType())
            if each.name.lower() in names and each.dataType == TimestampNTZType()
            else each
            for each in schema
        ]
    )


def prepared(
    decoded: Decoded, schema: StructType, watermarks: Sequence[Watermark], is_stream: bool
) -> Decoded:
    """One time far in the future would make every later row late, so its record is a bad one."""
    fields = dict(decoded.fields)
    for old, new in zip(schema, zoned(schema, watermarks), strict=True):
        if old != new:
            fields[old.name] = fields[old.name].cast(new.dataType)
    decoded = replace(decoded, fields=fields)
    for watermark in (each for each in watermarks if is_stream and each.is_direct):
        # Over a join, the time may be the other table's.
        with suppress(AnalysisException):
            timed = decoded.with_column(_COLUMN, f"try_cast({watermark.expression} AS TIMESTAMP)")
            problem = (
                f"CASE WHEN {_COLUMN} > timestamp + {_MAX_LEAD} THEN concat('its event time, ', "
                f"{_COLUMN}, ', is over a day after the record was written') END"
            )
            return timed.with_problem(functions.expr(problem))
    return decoded


def late_records(
    decoded: Decoded, windows: Sequence[Window], watermark_ms: int
) -> DataFrame | None:
    """Return as rejects the good records whose first window this watermark has closed."""
    if _COLUMN not in decoded.records.columns:
        return None
    match windows:
        case [Window("window", (_, length, *others)), *_]:
            slide, *start = others or [length]
            closing = f"window({', '.join([_COLUMN, slide, slide, *start])}).end"
        case [Window("session_window", (_, gap)), *_]:
            closing = f"{_COLUMN} + CAST({gap} AS INTERVAL)"
        case _:
            closing = _COLUMN
    records = decoded.records.where(f"{_COLUMN} IS NOT NULL").selectExpr(
        "*", f"{closing} AS closing"
    )
    late = records.where(f"unix_millis(closing) <= {watermark_ms}")
    reason = f"concat('late: the watermark had reached ', timestamp_millis({watermark_ms}))"
    return replace(decoded, records=late.withColumn("problem", functions.expr(reason))).rejects()
