"""The public functions, checked by another Kafka client."""

import datetime
import json
import re
from decimal import Decimal

import pandas
import pytest
from kafka.partitioner.default import murmur2
from pyspark.errors import PySparkException
from pyspark.sql import functions

from floodmark import FloodmarkError, pipeline
from floodmark.admin.admin_client import Admin
from tests.support.operator import Operator
from tests.support.pipeline import column, messages, objects, open_transaction, produce

EVERY_TYPE = """
    SELECT 99999999999999.99BD AS price, 9007199254740993L AS large, 7Y AS tiny, 0.1F AS single,
        double('NaN') AS nan, DATE'1500-03-01' AS day, X'FF00' AS raw, string(NULL) AS missing,
        TIMESTAMP'1900-04-03 10:00:00.123456Z' AS utc,
        TIMESTAMP_NTZ'2024-04-03 10:00:00.123456' AS local, INTERVAL '1 02' DAY TO HOUR AS span,
        array(named_struct('a.b', 1.10BD, 'at', DATE'2024-01-02')) AS nested,
        map('k', named_struct('n', 1)) AS lookup
"""


def test_types_survive_in_any_time_zone(spark, servers, name):
    table = spark.sql(EVERY_TYPE)
    spark.conf.set("spark.sql.session.timeZone", "Asia/Kathmandu")
    try:
        assert pipeline.write(table, name) == 1
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    back = pipeline.read(spark, name)
    assert back.dtypes == table.dtypes
    assert repr(back.collect()) == repr(table.collect())

    [message] = messages(servers, name)
    value = json.loads(message.value(), parse_float=Decimal)
    assert (value["price"], value["missing"]) == (Decimal("99999999999999.99"), None)
    assert value["utc"] == "1900-04-03T10:00:00.123456Z"
    assert (message.key(), message.headers()) == (None, None)


def test_keys_go_where_java_puts_them_and_keep_their_order(spark, servers, name):
    table = spark.range(30_000, numPartitions=5).selectExpr("id", "concat('é', id % 37) AS user")
    assert pipeline.write(table, name, key="user", partitions=7) == 30_000
    by_key = {}
    for message in messages(servers, name):
        assert message.partition() == (murmur2(message.key()) & 0x7FFFFFFF) % 7
        by_key.setdefault(message.key().decode(), []).append(json.loads(message.value())["id"])
    assert by_key == {f"é{number}": list(range(number, 30_000, 37)) for number in range(37)}


def test_headers_and_event_times_are_written_and_read(spark, servers, name):
    table = spark.sql("SELECT 1 AS offset, TIMESTAMP_NTZ'2013-01-01 05:00:00.123' AS at")
    headers = functions.expr("map('origin', 'é', 'none', NULL)")
    pipeline.write(table, name, key=functions.lit(b"k"), timestamp="at", headers=headers)
    [message] = messages(servers, name)
    assert message.timestamp()[1] == 1357016400123
    assert message.headers() == [("origin", "é".encode()), ("none", None)]
    with Admin(servers) as admin:
        assert admin.topic_setting(name, "retention.ms") == "-1"

    back = pipeline.read(spark, name, metadata=True)
    assert back.columns == ["offset", "at", "key", "partition", "_offset", "timestamp", "headers"]
    row = back.selectExpr("offset", "_offset", "key", "unix_millis(timestamp)", "headers[0].key")
    assert tuple(row.first()) == (1, 0, "k", 1357016400123, "origin")


def test_inference_keeps_every_field_and_every_digit(spark, cluster, servers, name):
    cluster.create_topic(name)
    first = b'{"z": 9007199254740993, "a.b": "00501", "Z": 0.30000000000000004, "money": 1.5}'
    second = (
        b'{"z": null, "money": 99999999999999.99, "OBJECT<": {"n": [0.10000000000000000001], '
        b'"e": {}}, "mixed": 12345678901234567.89, "never": null, "huge": 12345678901234567890123}'
    )
    produce(servers, name, [first, None, second, {"mixed": "x"}])
    table = pipeline.read(spark, name, types="mixed STRING")
    assert list(table.toArrow().to_pydict().items()) == [
        ("z", [9007199254740993, None, None]),
        ("a.b", ["00501", None, None]),
        ("Z", [0.1 + 0.2, None, None]),
        ("money", [Decimal("1.5"), Decimal("99999999999999.99"), None]),
        ("OBJECT<", [None, {"e": "{}", "n": [Decimal("0.10000000000000000001")]}, None]),
        ("huge", [None, 12345678901234567890123, None]),
        ("mixed", [None, "12345678901234567.89", "x"]),
        ("never", [None, None, None]),
    ]
    ordinary = spark.newSession()
    ordinary.conf.set("spark.sql.caseSensitive", "false")
    twins = pipeline.read(ordinary, name, types="mixed STRING").select("z", "Z_1")
    assert tuple(twins.first()) == (9007199254740993, 0.1 + 0.2)


def test_later_fields_join_the_stored_types(spark, servers, name):
    first = "SELECT DATE'2024-01-02' AS day, 1 AS n, 1 AS m, array(named_struct('a', 1)) AS inner"
    pipeline.write(spark.sql(first), name)
    pipeline.write(spark.sql("SELECT 5000000000L AS n, 1.5D AS m"), name)
    produce(servers, name, [{"inner": [{"a": 2, "late": True}], "other": "x"}])
    assert pipeline.read(spark, name).toArrow().to_pydict() == {
        "day": [datetime.date(2024, 1, 2), None, None],
        "n": [1, 5_000_000_000, None],
        "m": [1.0, 1.5, None],
        "inner": [[{"a": 1, "late": None}], None, [{"a": 2, "late": True}]],
        "other": [None, None, "x"],
    }


def test_each_kind_of_bad_record_is_found_whatever_is_selected(spark, cluster, servers, name):
    not_an_object = "not one whole JSON object with distinct field names"
    misfit = "the value of {}, {}, does not fit {}".format
    reasons = {
        b'{"a": 1, "s": {"b": "}"}} ': None,
        b"plain\ntext": not_an_object,
        b'{"a": 1}{"a": 2}': not_an_object,
        b'{"a": 1, "a": 2}': not_an_object,
        b'[{"a": 1}]': not_an_object,
        b"": not_an_object,
        b'{"a": "\xff"}': "not UTF-8 text",
        b'{"s": null, "a": 1.5}': "the value of a, 1.5, does not fit INT",
        b'{"day": "2024-01-02T00:00:00.000Z", "at": "2024-01-02T03:04:05.123456000Z"}': None,
        b'{"s": {"b": "1.005", "sums": [1.50, 1.5000, 15e-1, 1.234e1, null]}}': None,
        b'{"day": "2024-01-02T00:00:01"}': misfit("day", '"2024-01-02T00:00:01"', "DATE"),
        b'{"at": "2024-01-02T03:04:05.1234567Z"}': misfit(
            "at", '"2024-01-02T03:04:05.1234567Z"', "TIMESTAMP"
        ),
        b'{"s": {"sums": [1.5, 1.005]}}': "the value of s.sums, 1.005, does not fit DECIMAL(5,2)",
        b'{"s": {"sums": [1e-3]}}': "the value of s.sums, 0.001, does not fit DECIMAL(5,2)",
        b'{"s": {"sums": ["1,50"]}}': 'the value of s.sums, "1,50", does not fit DECIMAL(5,2)',
        b'{"s": {"sums": [true]}}': "the value of s.sums, true, does not fit DECIMAL(5,2)",
        b'{"s": 7}': "the value of s, 7, does not fit STRUCT",
        b'{"s": {"b": 12345678901234567.89}}': misfit("s.b", "12345678901234567.89", "STRING"),
        b'{"c": 1}': "the schema lacks the field c",
        b'{"s": {"c": 1}}': "the schema lacks the field s.c",
    }
    cluster.create_topic(name)
    produce(servers, name, reasons)
    schema = "a INT, s STRUCT<b: STRING, sums: ARRAY<DECIMAL(5,2)>>, day DATE, at TIMESTAMP"
    kept = pipeline.read(spark, name, schema=schema, rejected_column="bad").collect()
    assert [row.bad and (bytes(row.bad.bytes), row.bad.reason) for row in kept] == [
        reason and (value, reason) for value, reason in reasons.items()
    ]
    with pytest.raises(PySparkException, match=r"partition 0, offset 1: .*: plain\?text"):
        pipeline.read(spark, name, schema=schema).count()


def test_a_read_passes_gaps_and_names_an_open_transaction(spark, cluster, servers, name, impatient):
    cluster.create_topic(name, partitions=2)
    for number in (1, 2):
        with open_transaction(servers, name, {"n": -number}):
            pass
        produce(servers, name, [{"n": number}])
    with open_transaction(servers, name, {"n": -3}):
        produce(servers, name, [{"n": 3}])
        with pytest.warns(UserWarning, match=f"'slow-{name}' holds back offsets 6 to 7 of"):
            assert [row.n for row in pipeline.read(spark, name).collect()] == [1, 2]
    assert [row.n for row in pipeline.read(spark, name).collect()] == [1, 2, 3]


def test_a_write_with_a_checkpoint_happens_once(spark, servers, name, tmp_path):
    assert pipeline.write(spark.range(3), name, checkpoint=tmp_path) == 3
    assert pipeline.write(spark.range(3), name, checkpoint=tmp_path) == 0
    assert column(servers, name, "id") == [0, 1, 2]


def test_a_write_that_fails_leaves_no_row(spark, servers, name):
    def rows(expression):
        return spark.range(20, numPartitions=2).selectExpr(f"{expression} AS text")

    noise = "array_join(transform(sequence(1, 40000), n -> sha2(string(n), 256)), '')"
    with pytest.raises(FloodmarkError, match=r"^cannot write .*: a record of .* max.message.bytes"):
        pipeline.write(rows(f"if(id = 19, {noise}, '')"), name)
    with pytest.raises(FloodmarkError, match="Division by zero"):
        pipeline.write(rows("1 / (id - 19)"), name)
    assert pipeline.write(rows("''").limit(0), name) == 0
    assert objects(servers, name) == []
    assert pipeline.read(spark, name).dtypes == [("text", "string")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": "other"}, "the key 'other' is not among the columns 'id'"),
        ({"timestamp": "id"}, "must come from a TIMESTAMP"),
        ({"headers": "id"}, "headers must be a map"),
        ({"partitions": 0}, "cannot have 0 partitions"),
    ],
)
def test_a_wrong_call_creates_no_topic(spark, servers, name, options, cause):
    with pytest.raises(ValueError, match=cause):
        pipeline.write(spark.range(1), name, **options)
    with pytest.raises(FloodmarkError, match="there is no topic"):
        pipeline.read(spark, name)


def test_a_backfill_that_retention_would_delete_is_refused(spark, cluster, servers, name):
    cluster.create_topic(name)
    rows = spark.sql("SELECT now() - make_dt_interval(id * 60) AS at FROM range(2)")
    with pytest.raises(FloodmarkError, match=r"older than the topic's retention.ms \(604800000\)"):
        pipeline.write(rows, name, timestamp="at")
    assert messages(servers, name, "read_uncommitted") == []
    assert pipeline.write(rows.limit(1), name, timestamp="at") == 1
    Operator(servers)("topics", "alter", name, "--set", "retention.ms=-1")
    assert pipeline.write(rows, name, timestamp="at") == 2


def test_a_pandas_frame_is_written_with_its_missing_values_and_its_index(spark, servers, name):
    frame = pandas.DataFrame(
        {
            "shop": pandas.Categorical(["a", "b"]),
            "amount": [1.5, float("nan")],
            "n": pandas.array([2**63, None], "UInt64"),
            "at": pandas.to_datetime(["2024-01-02 03:04:05.123456", None]).as_unit("ns"),
        }
    )
    assert pipeline.write(frame.set_index("shop"), name, key="shop") == 2
    assert objects(servers, name) == [
        {"shop": "a", "amount": 1.5, "n": 2**63, "at": "2024-01-02T03:04:05.123456"},
        {"shop": "b", "amount": None, "n": None, "at": None},
    ]
    for wrong, cause in [
        (pandas.DataFrame({"a": [1, "x"]}), "cannot convert the pandas DataFrame: .*column a"),
        (frame.assign(at=frame["at"] + pandas.Timedelta(1, "ns")), "would lose data"),
        ([{"a": 1}], "not a list"),
    ]:
        with pytest.raises(FloodmarkError, match=cause):
            pipeline.write(wrong, name)


@pytest.mark.parametrize("text", ["OutOfMemoryError", "Job 1 cancelled", "TIMESTAMP(NANOS"])
def test_a_records_text_is_never_taken_for_one_of_sparks_errors(
    spark, cluster, servers, name, text
):
    cluster.create_topic(name)
    produce(servers, name, [text.encode()])
    with pytest.raises(FloodmarkError, match=f"offset 0: not one whole .*: {re.escape(text)}$"):
        pipeline.write(pipeline.read(spark, name, schema="a INT"), f"{name}-copy")
