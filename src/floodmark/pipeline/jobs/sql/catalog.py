"""SHOW TABLES and DESCRIBE, which Spark cannot answer since it does not know the topics."""

from collections.abc import Callable

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from floodmark.admin.admin_client import Admin
from floodmark.client.metadata import topic_names
from floodmark.errors import UsageError
from floodmark.metadata.names import INTERNAL_TOPICS
from floodmark.pipeline.schema.types import readable
from floodmark.pipeline.spark.literals import small_table
from floodmark.pipeline.spark.sql_parser import tokens
from floodmark.registry.records import TOPIC as SCHEMAS_TOPIC

_OURS = "_floodmark_"


def answer(
    spark: SparkSession, servers: str, text: str, schema_of: Callable[[str], StructType]
) -> DataFrame | None:
    """Return None for any other statement. The columns have the names that Spark gives them."""
    if not any(word in text.upper() for word in ("SHOW", "DESC")):
        return None
    words = [each.text for each in tokens(spark, text) if each.text != ";"]
    match [word.upper() for word in words]:
        case ["SHOW", "TABLES"]:
            rows = [{"tableName": name} for name in _table_names(servers)]
            return small_table(spark, rows, "tableName STRING")
        case ["DESC" | "DESCRIBE", "TABLE", _, *_]:
            name = "".join(words[2:])
        case ["DESC" | "DESCRIBE", _, *_]:
            name = "".join(words[1:])
        case ["SHOW" | "DESC" | "DESCRIBE", *_]:
            raise UsageError("besides queries, there are only SHOW TABLES and DESCRIBE TOPIC")
        case _:
            return None
    columns = [
        {"col_name": field.name, "data_type": field.dataType.simpleString()}
        for field in readable(schema_of(name.strip("`")))
    ]
    return small_table(spark, columns, "col_name STRING, data_type STRING")


def _table_names(servers: str) -> list[str]:
    with Admin(servers) as admin:
        names = admin.run(topic_names(admin.connections))
    hidden = {*INTERNAL_TOPICS, SCHEMAS_TOPIC}
    return sorted(name for name in names if name not in hidden and not name.startswith(_OURS))
