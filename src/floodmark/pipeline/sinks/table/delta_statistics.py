"""A file's statistics for Delta's log, from its Parquet footer."""

import math
from datetime import date, datetime, timedelta
from typing import Any

from pyspark.sql.types import BinaryType, BooleanType, StructType

from floodmark.schemas.json_text import dump

MAX_TEXT_LENGTH = 200


def statistics(footer: Any, schema: StructType) -> str:
    """A bound that cannot be given exactly is given wider, or not at all."""
    least, greatest, nulls = {}, {}, {}
    for index in range(footer.num_columns):
        column = footer.schema.column(index)
        if column.path != column.name or column.name not in schema.names:
            continue
        parts = [
            footer.row_group(each).column(index).statistics for each in range(footer.num_row_groups)
        ]
        if not all(each is not None and each.has_null_count for each in parts):
            continue
        nulls[column.name] = sum(each.null_count for each in parts)
        filled = [each for each in parts if each.num_values]
        if isinstance(schema[column.name].dataType, BinaryType | BooleanType) or not filled:
            continue
        if all(each.has_min_max for each in filled) and (bounds := _bounds(filled)):
            least[column.name], greatest[column.name] = bounds
    return dump(
        {
            "numRecords": footer.num_rows,
            "minValues": least,
            "maxValues": greatest,
            "nullCount": nulls,
        }
    )


def _bounds(parts: list[Any]) -> tuple[object, object] | None:
    try:
        low, high = min(each.min for each in parts), max(each.max for each in parts)
        if isinstance(low, datetime):
            # The log has milliseconds.
            return _time_text(low), _time_text(high + timedelta(microseconds=999))
    except (OverflowError, ValueError):
        return None
    if isinstance(low, date):
        return low.isoformat(), high.isoformat()
    if isinstance(low, str):
        return (low[:MAX_TEXT_LENGTH], high) if len(high) <= MAX_TEXT_LENGTH else None
    return (low, high) if math.isfinite(low) and math.isfinite(high) else None


def _time_text(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
