"""Column names and schemas that users give."""

from collections.abc import Sequence

from pyspark.errors import PySparkException
from pyspark.sql import Column, functions
from pyspark.sql.types import DataType, StructType

from floodmark.errors import UsageError
from floodmark.pipeline.failures import cause_of


def named(name: str) -> Column:
    """Return the column of exactly this name, which Spark would split at its dots."""
    return functions.col("`" + name.replace("`", "``") + "`")


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names))


def parse_schema(definition: str | None) -> StructType | None:
    if definition is None:
        return None
    try:
        schema = DataType.fromDDL(definition)
    except PySparkException as error:
        raise UsageError(f"--schema is not valid: {cause_of(error)}") from error
    if not isinstance(schema, StructType):
        raise UsageError("--schema takes names with their types, as in 'id BIGINT, day DATE'")
    if len(set(schema.names)) < len(schema.names):
        raise UsageError("--schema names a column twice")
    return schema
