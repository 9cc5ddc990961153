"""JSON values under types that the user has given, and under a query that uses some of them."""

import pytest
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.schema.usage import OTHERS


def decoded(spark, texts, columns, usage=None):
    records = spark.createDataFrame([(each.encode(),) for each in texts], "value BINARY")
    rows, fields = JSON.decode(
        records, StructType.fromDDL(columns), usage and StructType.fromDDL(usage)
    )
    return [tuple(row) for row in rows.select("problem", *fields).collect()]


def test_a_double_in_quotes_is_read_and_nested_text_of_its_name_stays_as_it_is(spark):
    columns = "price DOUBLE, tax DOUBLE, item STRUCT<price: STRING>, extra MAP<STRING, STRING>"
    texts = [
        '{"price":1.5,"item":{"price":"12345678901234567.89"}}',
        r' { "item": {"price": "2.50"}, "price": "1.50", "extra": {"a": "\"}", "tax": "0.10"}, '
        '"tax": "0.20"}',
    ]

    assert decoded(spark, texts, columns) == [
        (None, 1.5, None, ("12345678901234567.89",), None),
        (None, 1.5, 0.2, ("2.50",), {"a": '"}', "tax": "0.10"}),
    ]


@pytest.mark.parametrize(
    ("usage", "text", "lacking"),
    [
        (f"a INT, {OTHERS} BOOLEAN", '{"s":{"y":3},"b":"text","a":1}', None),
        (f"a INT, {OTHERS} BOOLEAN", '{"b":2,"c":3,"a":1}', "c"),
        (f"s STRUCT<x: INT, {OTHERS}: BOOLEAN>", '{"s":{"y":3,"x":2}}', None),
        (f"s STRUCT<x: INT, {OTHERS}: BOOLEAN>", '{"s":{"y":3,"z":2}}', "s.z"),
    ],
)
def test_a_field_that_a_star_leaves_out_is_not_taken_for_a_new_one(spark, usage, text, lacking):
    [(problem, *_)] = decoded(spark, [text], "a INT, b INT, s STRUCT<x: INT, y: INT>", usage)

    assert problem == (lacking and f"the schema lacks the field {lacking}")
