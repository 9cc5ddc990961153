"""The short cut for flat objects gives what Spark's JSON parser gives."""

import json
from random import Random

from pyspark.sql import functions

from floodmark.pipeline.formats.json.values import field_of, with_rows
from floodmark.pipeline.schema.types import parse_schema

SCHEMA = (
    "`é😀 (.*` STRING, i INT, l BIGINT, d DOUBLE, m DECIMAL(4,2), b BOOLEAN, day DATE, "
    "local TIMESTAMP_NTZ, utc TIMESTAMP"
)
# For each field: spellings that take the short cut, and near misses.
SPELLINGS = [
    (['""', '"null"', '"😀}"', '" a:b "'], ['"a,b"', r'"\""', r'"\u00e9"', '"\t"', "5"]),
    (["0", "-999999999"], ["2147483648", "01", "1.0", '"1"', "-0"]),
    (["0", "999999999999999999"], ["9223372036854775807", "9223372036854775808"]),
    (["0.30000000000000004", "-0.0", "1.0E-99", "1.2345E10"], ["1", "1.", '"NaN"', "4.9E-324"]),
    (["0.05", "-99.99"], ["100.00", "1.005", "1.5"]),
    (["true", "false"], ["TRUE", "1"]),
    (['"2024-12-31"', '"1600-02-28"'], ['"2024-02-29"', '"2023-02-29"', '"2024-04-31"']),
    (['"2024-03-31T02:30:00.000001"'], ['"2024-03-31T24:00:00.000000"', '"2024-03-31T02:30"']),
    (['"1900-01-01T23:59:59.999999Z"'], ['"2024-01-01T00:00:00.000000+02:00"']),
]


def test_both_ways_agree_on_values_and_on_faults(spark):
    schema, random, texts = parse_schema(SCHEMA), Random(0), []
    for number in range(1000):
        values = [random.choice([*plain, "null"]) for plain, _ in SPELLINGS]
        if number % 2:
            odd_one = random.randrange(len(values))
            values[odd_one] = random.choice(SPELLINGS[odd_one][1])
        pairs = (
            f"{json.dumps(name, ensure_ascii=False)}:{value}"
            for name, value in zip(schema.names, values, strict=True)
        )
        texts.append((number, "{" + ",".join(pairs) + "}"))

    def read(table):
        values = functions.struct(*(field_of(schema, index) for index in range(len(schema))))
        columns = (
            functions.isnotnull("cells").alias("is_plain"),
            values.cast("string").alias("values"),
        )
        return with_rows(table, schema).select("number", "problem", *columns).collect()

    table = spark.createDataFrame(texts, "number INT, text STRING")
    # A space in front sends an object the long way.
    spaced = table.selectExpr("number", "concat(' ', text) AS text")
    for row, expected in zip(read(table), read(spaced), strict=True):
        assert (row.is_plain, expected.is_plain) == (row.number % 2 == 0, False), texts[row.number]
        assert row.problem == expected.problem
        assert row.problem or row["values"] == expected["values"]
