"""The pattern that spares an object the checks must accept none that they would refuse."""

import datetime
import json
from decimal import Decimal

import pytest
from pyspark.sql.types import StructType

from floodmark.pipeline.formats.json import values
from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.formats.json.pattern import surely_fits
from floodmark.pipeline.schema.types import as_inferred

COLUMNS = (
    "flag BOOLEAN, tiny TINYINT, small INT, big BIGINT, ratio DOUBLE, price DECIMAL(5,2), "
    "share DECIMAL(2,2), whole DECIMAL(3,0), name STRING, day DATE, local TIMESTAMP_NTZ, "
    "moment TIMESTAMP, list ARRAY<BIGINT>, inner STRUCT<big: BIGINT, name: STRING>, "
    "pairs MAP<STRING, INT>, `é.(*` STRING, `a\\E` STRING"
)
NUMBERS = [
    *("0", "-0", "00", "01", "-", "+1", "1.", ".5", "1.0", "0.10", "0.101", "1e2", "1E-2", "NaN"),
    *("127", "128", "999.99", "1000", "2147483648", "9223372036854775808", "9007199254740993"),
    *("9" * digits for digits in (9, 10, 15, 16, 18, 19)),
    *(f"0.{'7' * digits}" for digits in (13, 14, 15, 17, 20)),
]
DAYS = [
    f"{year}-{month:02}-{day:02}"
    for year in (1900, 2023, 2024)
    for month in range(14)
    for day in (0, 28, 29, 30, 31, 32)
]
TIMES = [
    f"2024-01-31T{clock}{zone}"
    for clock in ("23:59:59", "24:00:00", "00:60:00", "00:00:60", "01:02:03.123456", "01:02:03.")
    for zone in ("", "Z", "1", "1Z", "+14:59", "-14:59", "+19:00", "+01:60")
]
OTHERS = [
    *("true", "false", "null", "nul", "True", "", '""', '"a"', '"a\nb"', r'"\x"', r'"\"\\\/\n"'),
    *(r'"\u00e9"', r'"\u00g9"', r'"\ud800"', '"a"b"', '"a\\"', "'a'", '"1,5"', '"😀"'),
    *("[]", "[1]", "[1, null]", "[1,]", "[,1]", "[1 2]", "[1.5]", "[[1]]", "{}", '{"big":1}'),
    *('{"big":1,}', '{"big":1.5}', '{"other":1}', '{"big":1,"big":2}', '{"name":1}'),
]
SHAPES = [
    *(b"{}", b"{,}", b"{}{}", b'{"big":1,}', b'{,"big":1}', b'{"big":1"name":"a"}', b'{"big":1}x'),
    *(b'{"big":1,"big":2}', b'{"big":1,"new":2}', b'{"BIG":1}', b'{"big":1', b'{"name":"\xff"}'),
]


def records_of(spark, texts):
    return spark.createDataFrame([(each,) for each in texts], "value BINARY")


@pytest.mark.parametrize("inferred", [False, True])
def test_the_checks_find_nothing_in_an_object_that_matches(spark, monkeypatch, inferred):
    schema = StructType.fromDDL(COLUMNS)
    schema = as_inferred(schema) if inferred else schema
    spellings = [*NUMBERS, *OTHERS, *map(json.dumps, [*DAYS, *TIMES])]
    names = [json.dumps(name, ensure_ascii=False) for name in schema.names]
    texts = [f"{{{name}:{each}}}".encode() for name in names for each in spellings]
    matching = records_of(spark, texts + SHAPES).where(surely_fits("string(value)", schema))

    monkeypatch.setattr(values, "surely_fits", lambda *_: "false")
    checked = JSON.decode(matching, schema, None)[0].select("text", "problem").collect()

    assert [each for each in checked if each.problem] == []
    assert len(checked) > 500


def test_what_spark_and_python_usually_write_matches(spark):
    moment = datetime.datetime(2024, 3, 31, 1, 2, 3, 456, datetime.UTC)
    row = (True, -7, 2.5, Decimal("-12.30"), 'a "café"\n', moment.date(), moment, [1, None], (1,))
    schema = StructType.fromDDL(
        "a BOOLEAN, b BIGINT, c DOUBLE, d DECIMAL(5,2), e STRING, f DATE, g TIMESTAMP, "
        "h ARRAY<INT>, i STRUCT<j: INT>"
    )
    table = spark.createDataFrame([row, (None,) * len(row)], schema)
    written = [text for (text,) in table.select(values.encode_row(table)).collect()]
    sparse = json.dumps({"b": 1, "e": "café", "g": moment.isoformat()})
    texts = [*written, *(json.dumps(json.loads(each)) for each in written), sparse]

    records = records_of(spark, map(str.encode, texts))

    assert records.where(surely_fits("string(value)", schema)).count() == len(texts)


def test_a_name_that_the_schema_repeats_does_not_match(spark):
    schema = StructType().add("a", "long").add("a", "long")
    records = records_of(spark, [b'{"a":1,"a":2}'])

    assert records.where(surely_fits("string(value)", schema)).isEmpty()


@pytest.mark.parametrize(("columns", "has_pattern"), [(300, True), (1000, False)])
def test_a_wide_table_is_still_checked(spark, columns, has_pattern):
    row = {f"c{number}": "text" for number in range(columns)}
    schema = StructType.fromDDL(", ".join(f"{name} STRING" for name in row))

    assert (surely_fits("text", schema) != "false") == has_pattern
    assert JSON.all_fit(records_of(spark, [json.dumps(row).encode()]), schema)
    assert not JSON.all_fit(records_of(spark, [json.dumps(row | {"new": 1}).encode()]), schema)
