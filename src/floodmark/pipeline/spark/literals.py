"""Tables from a few values that the driver has."""

import json
from collections.abc import Iterable, Mapping, Sequence

from pyspark.sql import Column, DataFrame, SparkSession, functions


def small_table(spark: SparkSession, rows: Iterable[Mapping[str, object]], types: str) -> DataFrame:
    """`createDataFrame` would start Python workers."""
    parsed = functions.from_json(functions.lit(json.dumps(list(rows))), f"ARRAY<STRUCT<{types}>>")
    return functions.broadcast(spark.range(0, 1, 1, 1).select(functions.inline(parsed)))


def item_at(items: Sequence[str | None], index: str) -> Column:
    """Look up a text by the column `index`. As one literal, a long list keeps the plan small."""
    return functions.get(
        functions.from_json(functions.lit(json.dumps(items)), "ARRAY<STRING>"), index
    )
