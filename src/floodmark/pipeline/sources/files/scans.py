"""Tell each row that Spark reads which file it is from."""

import json
import re
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, SparkSession, functions

from floodmark.pipeline.sources.files.reading import Reading


def spark_paths(reading: Reading, ranks: Iterable[int]) -> list[str]:
    """Spark takes every path as a pattern, so the characters of patterns are escaped."""
    return [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", reading.files[rank].address) for rank in ranks]


def with_file_facts(
    reading: Reading, rows: DataFrame, facts: Mapping[int, Mapping[str, object]], types: str = ""
) -> DataFrame:
    """Add `rank` and the facts given for that rank to rows that have their file's `path`.

    `types` declares the facts, as in "title STRING". The rows keep their order.
    """
    types = ", ".join(filter(None, ["rank INT", types]))
    if len(facts) == 1:
        ((rank, only),) = facts.items()
        constants = functions.from_json(functions.lit(json.dumps({"rank": rank, **only})), types)
        return rows.withColumn("facts", constants).select("*", "facts.*").drop("path", "facts")
    hadoop_path = reading.spark._jvm.org.apache.hadoop.fs.Path  # type: ignore[union-attr]
    table = [
        {"path": hadoop_path(reading.files[rank].address).toUri().toString(), "rank": rank, **each}
        for rank, each in facts.items()
    ]
    joined = rows.join(small_table(reading.spark, table, f"path STRING, {types}"), "path", "left")
    # Were Spark to spell a path in another way, an inner join would drop its rows unseen.
    rank_or_failure = "coalesce(rank, raise_error(concat('rows from an unlisted file: ', path)))"
    return joined.withColumn("rank", functions.expr(rank_or_failure)).drop("path")


def small_table(spark: SparkSession, rows: Iterable[Mapping[str, object]], types: str) -> DataFrame:
    """`createDataFrame` would start Python workers."""
    parsed = functions.from_json(functions.lit(json.dumps(list(rows))), f"ARRAY<STRUCT<{types}>>")
    return functions.broadcast(spark.range(0, 1, 1, 1).select(functions.inline(parsed)))


def computed_once(rows: DataFrame, name: str, expression: str) -> DataFrame:
    """Add a column that Spark will not compute again in each filter and column that uses it."""
    return rows.selectExpr("*", f"explode(array({expression})) AS {name}")
