"""JSON values under types that the user has given, and under a query that uses some of them."""

from datetime import date

import pytest
from pyspark.sql import functions
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.schema.usage import OTHERS


def decoded(spark, texts, columns, usage=None):
    """Return each text's problem, and if it has none, its values."""
    records = spark.createDataFrame([(each.encode(),) for each in texts], "value BINARY")
    rows, fields = JSON.decode(
        records, StructType.fromDDL(columns), usage and StructType.fromDDL(usage)
    )
    values = (functions.when(functions.isnull("problem"), each) for each in fields)
    return [tuple(row) for row in rows.select("problem", *values).collect()]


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


def test_a_value_that_spark_would_complete_or_misread_is_a_problem(spark):
    columns = "day DATE, at TIMESTAMP, local TIMESTAMP_NTZ, days ARRAY<DATE>, x DOUBLE, n INT"
    days = ('"20240228"', '"45351"', '"2024"', '"2024-02"', '"2024-02-28 junk"', '"2024-02-28T01"')
    cases = [
        *(("day", each, "DATE") for each in days),
        *(("at", each, "TIMESTAMP") for each in ('"10:30:00"', '"T10:30"', '"2024"')),
        ("local", '"2024-02"', "TIMESTAMP_NTZ"),
        ("n", "1.0", "INT"),
    ]
    texts = [f'{{"{name}": {value}}}' for name, value, _ in cases]
    texts += ['{"days":["2024-02-29","20240228"]}', '{"x":1e400}']

    assert [problem for problem, *_ in decoded(spark, texts, columns)] == [
        *(f"the value of {name}, {value}, does not fit {kind}" for name, value, kind in cases),
        'the value of days, "20240228", does not fit DATE',
        'the value of x, "Infinity", does not fit DOUBLE',
    ]


def test_a_day_may_be_written_as_its_midnight(spark):
    days = ("2024-02-29", "2024-2-29", "2024-02-29 00:00:00", "2024-02-29T00:00:00.000+01:00")
    texts = [f'{{"day": "{each}"}}' for each in days]

    assert decoded(spark, texts, "day DATE") == [(None, date(2024, 2, 29))] * len(days)


def test_half_of_a_character_is_a_problem_however_the_object_is_laid_out(spark):
    cut = [r'{"s":"a\ud83d"}', r'{"s":"a\uD83D"} ', r'{"s":"\ude00"}', r'{"s":"\\\ud83d\u0041"}']
    whole = [r'{"s":"\ud83d\ude00"}', r'{"s":"\\ud83d"}']

    *refused, emoji, escaped = decoded(spark, cut + whole, "s STRING")

    assert all("half of a character" in problem for problem, _ in refused)
    assert (emoji, escaped) == ((None, "😀"), (None, r"\ud83d"))
