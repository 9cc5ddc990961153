"""The second pass as Spark sees it: the rewritten cells, cast to their columns' types."""

import functools
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import NullType, StringType

from floodmark.pipeline.sources.files.scan import FileScan
from floodmark.pipeline.sources.files.serialization import serialized
from floodmark.pipeline.sources.files.untyped.conversion import (
    TypedColumn,
    columns_of,
    convert_part,
)
from floodmark.pipeline.sources.files.untyped.passes import RowReader


def has_twins(scan: FileScan, reader: RowReader, name: str) -> bool:
    task = functools.partial(convert_part, [TypedColumn(name, StringType())], False)
    return not (
        reader.map(scan, task, columns_of(1))
        .selectExpr(
            "rank",
            "trim(cell0) AS text",
            "try_cast(replace(cell0, ',', '.') AS DECIMAL(38, 18)) AS number",
        )
        .where("number IS NOT NULL")
        .groupBy("rank", "number")
        .agg(functions.expr("min(text) != max(text) AS has_twins"))
        .where("has_twins")
        .isEmpty()
    )


def typed_rows(
    scan: FileScan, reader: RowReader, columns: Sequence[TypedColumn], with_text: bool
) -> DataFrame:
    rows = reader.map(
        scan, functools.partial(convert_part, columns, with_text), columns_of(len(columns))
    )
    values, misfits = list[Column](), []
    for place, column in enumerate(columns):
        cell = functions.col(f"cell{place}")
        if column.type == NullType():
            values.append(functions.lit(None))
        elif column.may_misfit:
            values.append(cell.try_cast(column.type))
            reason = f"column {column.name!r} is not {column.type.simpleString()}"
            misfits.append(functions.when(cell.isNotNull() & values[-1].isNull(), reason))
        else:
            values.append(cell.cast(column.type))
    rows = rows.withColumn("problem", functions.coalesce("problem", *misfits)) if misfits else rows
    return serialized(scan, rows, [column.name for column in columns], values)
