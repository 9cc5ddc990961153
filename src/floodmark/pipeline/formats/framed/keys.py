"""Reads framed keys."""

from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import StringType

from floodmark.pipeline.formats.framed.in_python import DECODED, Decoder
from floodmark.pipeline.formats.framed.schemas import TopicSchemas, is_framed
from floodmark.pipeline.formats.json.values import field_of, once, with_rows
from floodmark.pipeline.schema.names import with_distinct_names
from floodmark.pipeline.schema.types import as_inferred, readable
from floodmark.pipeline.spark.shipping import arrow_function
from floodmark.schemas.schema import Source


def with_decoded_keys(records: DataFrame, schemas: TopicSchemas, *, typed: bool) -> DataFrame:
    """Replace `key_text`, `key_value` and `key_problem`, which take a key for plain text.

    Unless `typed`, a key need not fit the type of `key_value`, which then costs nothing if unused.
    """
    if not (columns := schemas.columns()):
        return records
    columns, data = readable(as_inferred(columns)), schemas.data()
    framed = functions.when(is_framed(data), data)

    def decoded_by(newest: Source | None) -> Column:
        decoder = Decoder(schemas.registry, schemas.sources, newest)
        return arrow_function(records.sparkSession, decoder, DECODED)(framed)

    # A key's text names its row in a table, so no later version of its schema may change that.
    both = once(once(records, decoded_by(None), "written"), decoded_by(schemas.newest), "python")
    decoded = with_rows(both.withColumn("text", functions.col("python.text")), columns)
    fields = [
        field_of(columns, index).alias(name)
        for index, name in enumerate(with_distinct_names(columns).names)
    ]
    value = functions.when(functions.isnotnull("text"), functions.struct(*fields))
    text = functions.col("written.text")
    problem = functions.col("written.problem")
    if typed:
        problem = functions.coalesce(problem, "problem")
    is_row = any(each.is_row for each in schemas.codecs.values())
    if not is_row:
        value, text = field_of(columns, 0), functions.get_json_object("written.text", "$.value")
    if not is_row and columns[0].dataType == StringType():
        value = functions.when(is_framed(data), value).otherwise(functions.col("key_value"))
    else:
        problem = functions.when(~is_framed(data), "it has no schema id").otherwise(problem)
    return decoded.withColumns(
        {
            "key_text": functions.coalesce(text, "key_text"),
            "key_value": value,
            "key_problem": functions.concat(functions.lit("its key: "), problem),
        }
    ).select(*records.columns)
