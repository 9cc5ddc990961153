"""Reads framed keys."""

from pyspark.sql import DataFrame, functions
from pyspark.sql.types import StringType

from floodmark.pipeline.formats.framed.in_python import DECODED, Decoder
from floodmark.pipeline.formats.framed.schemas import TopicSchemas, is_framed
from floodmark.pipeline.formats.json.values import field_of, once, with_rows
from floodmark.pipeline.schema.names import with_distinct_names
from floodmark.pipeline.schema.types import as_inferred, readable
from floodmark.pipeline.spark.shipping import arrow_function


def with_decoded_keys(records: DataFrame, schemas: TopicSchemas) -> DataFrame:
    """Replace `key_text`, `key_value` and `key_problem`, which take a key for plain text."""
    if not (columns := schemas.columns()):
        return records
    columns, data = readable(as_inferred(columns)), schemas.data()
    decoder = Decoder(schemas.registry, schemas.sources, schemas.newest)
    in_python = arrow_function(records.sparkSession, decoder, DECODED)(
        functions.when(is_framed(data), data)
    )
    decoded = with_rows(
        once(records, in_python, "python").withColumn("text", functions.col("python.text")), columns
    )
    fields = [
        field_of(columns, index).alias(name)
        for index, name in enumerate(with_distinct_names(columns).names)
    ]
    value, text = (
        functions.when(functions.isnotnull("text"), functions.struct(*fields)),
        functions.col("text"),
    )
    problem = functions.coalesce("python.problem", "problem")
    is_row = any(each.is_row for each in schemas.codecs.values())
    if not is_row:
        value, text = field_of(columns, 0), functions.get_json_object("text", "$.value")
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
