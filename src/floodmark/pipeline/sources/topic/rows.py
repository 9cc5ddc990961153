"""A topic's records as a typed table, and the records that do not fit it."""

from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.formats.json.inference import complete_schema, readable
from floodmark.pipeline.formats.json.values import field_of, with_rows
from floodmark.pipeline.schema.store import stored_schema
from floodmark.pipeline.schema.types import filled
from floodmark.pipeline.sources.topic.connector import read_ranges
from floodmark.pipeline.topic import Topic

METADATA = ("key", "partition", "offset", "timestamp", "headers")
_EXCERPT_LENGTH = 120


def find_schema(
    spark: SparkSession, topic: Topic, ranges: Sequence[range], earlier: StructType | None = None
) -> StructType:
    """Return the stored types, with those of any other field that these records have."""
    known = stored_schema(topic)
    if earlier is not None:
        known = earlier if known is None else filled(earlier, known)
    if any(ranges):
        known = complete_schema(_with_text(read_ranges(spark, topic, ranges)), known)
    if known is None:
        raise FloodmarkError(
            f"topic {topic.name} holds no JSON object to take the columns from: name its schema"
        )
    return known


def parse(records: DataFrame, schema: StructType) -> DataFrame:
    """Add `problem`, and what `table_of` needs, to what Spark's connector gives."""
    return with_rows(_with_text(records), readable(schema))


def _with_text(records: DataFrame) -> DataFrame:
    return records.withColumn("text", functions.col("value").cast("string"))


def sound(parsed: DataFrame) -> DataFrame:
    return parsed.where(functions.isnull("problem"))


def or_fail(parsed: DataFrame) -> DataFrame:
    """A bad record fails the query, whichever of its columns that reads."""
    failure = functions.raise_error(_complaint())
    return parsed.where(functions.when(functions.isnull("problem"), True).otherwise(failure))


def table_of(
    parsed: DataFrame, schema: StructType, extras: Mapping[str, Column] | None = None
) -> DataFrame:
    """Return the fields, then the `extras`. Tombstones are no rows."""
    types = readable(schema)
    return parsed.where(functions.isnotnull("value")).select(
        *(field_of(types, index).alias(name) for index, name in enumerate(types.names)),
        *(column.alias(name) for name, column in (extras or {}).items()),
    )


def counts() -> list[Column]:
    return [
        functions.count("value").alias("read"),
        functions.count("problem").alias("rejected"),
        functions.count_if(functions.isnull("value")).alias("tombstones"),
    ]


def tally_of(counted: Mapping[str, int | None]) -> Counts:
    return Counts(**{name: count or 0 for name, count in counted.items()})


def metadata_column(name: str) -> Column:
    return functions.col(name).cast("string") if name == "key" else functions.col(name)


def metadata_name(source: str, schema: StructType) -> str:
    """A field of the values keeps its name, and the record's own column gains an underscore."""
    taken = {name.lower() for name in schema.names}
    while source in taken:
        source = f"_{source}"
    return source


def _complaint() -> Column:
    excerpt = functions.substring(functions.make_valid_utf8("text"), 1, _EXCERPT_LENGTH)
    return functions.format_string(
        "topic %s, partition %d, offset %d: %s: %s",
        "topic",
        "partition",
        "offset",
        "problem",
        functions.regexp_replace(excerpt, r"[\p{Cc}\u2028\u2029]", "?"),
    )


def rejection() -> Column:
    details = functions.col("problem").alias("reason"), functions.col("value").alias("bytes")
    return functions.when(functions.isnotnull("problem"), functions.struct(*details))


def rejects_of(parsed: DataFrame) -> DataFrame:
    return parsed.where(functions.isnotnull("problem")).select(
        "topic",
        "partition",
        "offset",
        "key",
        functions.col("value").alias("bytes"),
        functions.col("problem").alias("reason"),
    )
