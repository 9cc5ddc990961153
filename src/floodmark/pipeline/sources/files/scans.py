"""Tell each row that Spark reads which file it is from."""

import json
from collections.abc import Iterable, Mapping

from pyspark.sql import DataFrame, functions

from floodmark.pipeline.sources.files.reading import Reading
from floodmark.pipeline.spark.file_details import file_uri
from floodmark.pipeline.spark.filesystems import as_pattern
from floodmark.pipeline.spark.literals import small_table


def spark_paths(reading: Reading, ranks: Iterable[int]) -> list[str]:
    return [as_pattern(reading.files[rank].address) for rank in ranks]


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
    table = [
        {"path": file_uri(reading.spark, reading.files[rank].address), "rank": rank, **each}
        for rank, each in facts.items()
    ]
    joined = rows.join(small_table(reading.spark, table, f"path STRING, {types}"), "path", "left")
    # Were Spark to spell a path in another way, an inner join would drop its rows unseen.
    rank_or_failure = "coalesce(rank, raise_error(concat('rows from an unlisted file: ', path)))"
    return joined.withColumn("rank", functions.expr(rank_or_failure)).drop("path")


def computed_once(rows: DataFrame, name: str, expression: str) -> DataFrame:
    """Add a column that Spark will not compute again in each filter and column that uses it."""
    return rows.selectExpr("*", f"explode(array({expression})) AS {name}")
