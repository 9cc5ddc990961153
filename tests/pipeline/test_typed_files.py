"""Parquet, Arrow, ORC and Avro files keep the meaning and the unit of every type."""

import datetime
import io
import json
import uuid
from decimal import Decimal

import duckdb
import fastavro
import pandas
import polars
import pyarrow
import pyarrow.orc
import pytest

from floodmark.errors import FloodmarkError
from tests.support.files import objects, pairs, parquet, rejects, types, zipped

ID = uuid.UUID(int=7)
MOMENT = datetime.datetime(2024, 4, 3, 10, 0, 0, 123456)


def saved(write):
    content = io.BytesIO()
    write(content)
    return content.getvalue()


def test_parquet_keeps_digits_nulls_and_every_column(read):
    moment = datetime.datetime(2024, 4, 3, 10, 0, 0, 123456)
    files = {
        "zip=00501/a.parquet": parquet(
            price=[Decimal("99999999999999.99")],
            local=[moment],
            utc=[moment.replace(tzinfo=datetime.UTC)],
            n=pyarrow.array([1], pyarrow.int32()),
        ),
        "zip=10001/b.parquet": parquet(tags=[["x"]], N=[2**40]),
        "zip=a%2Fb/b.parquet": parquet(tags=[["y"]], N=[3]),
    }
    records = read(files, key="zip", max_bytes=10_000)
    rows = {key: json.loads(value, parse_float=Decimal) for key, value in pairs(records)}
    assert rows["00501"] == {
        "price": Decimal("99999999999999.99"),
        "local": "2024-04-03T10:00:00.123456",
        "utc": "2024-04-03T10:00:00.123456Z",
        "n": 1,
        "tags": None,
        "zip": "00501",
    }
    assert (rows["10001"]["tags"], rows["10001"]["n"], rows["a/b"]["n"]) == (["x"], 2**40, 3)
    assert types(records)["n"] == "bigint"


def test_parquet_files_that_disagree_on_a_type_are_refused(read):
    with pytest.raises(FloodmarkError, match=r"2\.parquet: column 'a' is string, but bigint"):
        read({"1.parquet": parquet(a=[1]), "2.parquet": parquet(a=["007"])})


def test_nanoseconds_are_never_dropped(read):
    whole, finer = (pyarrow.array([each, 0], pyarrow.timestamp("ns")) for each in (1000, 1001))
    files = {
        "1.parquet": parquet(whole=whole, finer=finer.cast(pyarrow.timestamp("ns", "UTC"))),
        "2.parquet": parquet(finer=pyarrow.array([1], pyarrow.timestamp("us", "UTC"))),
    }
    records = read(files)
    start = "1970-01-01T00:00:00.000001"
    assert objects(records)[::2] == [
        {"whole": start, "finer": f"{start}001Z"},
        {"whole": None, "finer": f"{start}000Z"},
    ]
    assert types(records) == {"whole": "timestamp_ntz", "finer": "string"}

    records = read(files, known="finer TIMESTAMP", keep_going=True)
    assert [row["finer"] for row in objects(records)] == [
        "1970-01-01T00:00:00.000000Z",
        f"{start}Z",
    ]
    ((_, row, _, reason),) = rejects(records)
    assert (row, reason[:30]) == (1, "column 'finer' has nanoseconds")


def test_what_pandas_polars_and_duckdb_write(read, tmp_path):
    frame = pandas.DataFrame(
        {
            "wait": pandas.to_timedelta(["-86401.5s"]),
            "month": pandas.period_range("2024-01", periods=1, freq="M"),
            "range": pandas.interval_range(0, 1),
            "kind": pandas.Categorical(["a"]),
            "large": pandas.array([2**64 - 1], "UInt64"),
            "half": pandas.Series([0.5], dtype="float16"),
            "none": [None],
        }
    )
    nested = polars.DataFrame(
        {
            "laps": [
                [
                    {"at": MOMENT, "took": datetime.timedelta(minutes=90), "start": MOMENT.time()},
                    None,
                ]
            ]
        },
        schema={
            "laps": polars.List(
                polars.Struct(
                    {
                        "at": polars.Datetime("ns"),
                        "took": polars.Duration("ms"),
                        "start": polars.Time,
                    }
                )
            )
        },
    )
    duckdb.sql(
        f"""SELECT '{ID}'::UUID AS id, INTERVAL '1 month 2 days 3 seconds' AS term,
        '{{}}'::JSON AS doc,
        MAP {{DATE '2024-04-03': ['{ID}'::UUID]}} AS by_day, TIME '14:05:00' AS clock,
        'POINT EMPTY'::GEOMETRY AS place"""
    ).write_parquet(str(tmp_path / "duck"))
    files = {
        "1.parquet": frame.to_parquet(compression="brotli"),
        "2.parquet": saved(nested.write_parquet),
        "3.arrow": saved(nested.write_ipc),
        "4.parquet": (tmp_path / "duck").read_bytes(),
        "5.parquet": parquet(wide=pyarrow.array([Decimal("1e50")], pyarrow.decimal256(60, 1))),
    }
    rows = [
        {name: value for name, value in row.items() if value is not None}
        for row in objects(read(files))
    ]
    laps = [{"at": MOMENT.isoformat(), "took": "PT1H30M", "start": "10:00:00.123456"}, None]
    assert rows == [
        {
            "wait": "-PT24H1.5S",
            "month": "2024-01",
            "range": {"left": 0, "right": 1, "closed": "right"},
            "kind": "a",
            "large": 2**64 - 1,
            "half": 0.5,
        },
        {"laps": laps},
        {"laps": laps},
        {
            "id": str(ID),
            "term": "P1M2DT3S",
            "doc": "{}",
            "by_day": {"2024-04-03": [str(ID)]},
            "clock": "14:05:00",
            "place": "AQEAAAAAAAAAAAD4fwAAAAAAAPh/",
        },
        {"wide": f"1{'0' * 50}.0"},
    ]


def test_types_widen_across_files(read):
    def amounts(*digits):
        return pyarrow.array([Decimal("1.5")], pyarrow.decimal128(*digits))

    small = pyarrow.array([0.1], "float32")
    records = read(
        {
            "1.parquet": parquet(
                sum=amounts(10, 2), n=[1], x=small, at=[MOMENT.date()], inner=[{"a": 1}]
            ),
            "2.parquet": parquet(
                sum=amounts(12, 3), n=[2.5], x=[0.2], at=[MOMENT], inner=[{"b": "x", "a": 0.5}]
            ),
        }
    )
    assert pairs(records)[0][1] == (
        '{"sum":1.500,"n":1.0,"x":0.1,"at":"2024-04-03T00:00:00.000000","inner":{"a":1.0,"b":null}}'
    )
    assert types(records)["sum"] == "decimal(12,3)"
    empty = pandas.DataFrame({"sum": []}).to_parquet()
    assert types(read({"1.parquet": empty, "2.parquet": parquet(sum=amounts(9, 2))})) == {
        "sum": "decimal(9,2)"
    }
    with pytest.raises(FloodmarkError, match="row 1: column 'n' is DOUBLE in another file"):
        read({"1.parquet": parquet(n=[2**53 + 1]), "2.parquet": parquet(n=[0.5])})


def test_avro_orc_and_zipped_parquet(read):
    def logical(kind, name, **more):
        return {"type": kind, "logicalType": name, **more}

    fields = {
        "sum": logical("bytes", "decimal", precision=10, scale=2),
        "at": ["null", logical("long", "timestamp-micros")],
        "id": logical("string", "uuid"),
        "either": ["int", "string"],
        "tags": {
            "type": "map",
            "values": {"type": "array", "items": logical("int", "time-millis")},
        },
        "next": ["null", "Row"],
    }
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": name, "type": kind} for name, kind in fields.items()],
    }
    row = {"sum": Decimal("1.50"), "at": MOMENT.replace(tzinfo=datetime.UTC)}
    more = {"id": ID, "either": 5, "tags": {"a": [datetime.time(14, 5)]}, "next": None}
    plain = pyarrow.Table.from_pylist([row])
    files = {
        "day=1/a.avro": saved(
            lambda file: fastavro.writer(file, schema, [row | more], codec="zstandard")
        ),
        "day=2/a.orc": saved(lambda file: pyarrow.orc.write_table(plain, file)),
        "day=3/a.zip": zipped({"a.parquet": parquet(**plain.to_pydict())}),
    }
    rows = objects(read(files))
    assert [(each["sum"], each["at"], each["day"]) for each in rows] == [
        (1.5, f"{MOMENT.isoformat()}Z", day) for day in "123"
    ]
    assert [rows[0][name] for name in more] == [str(ID), "5", {"a": ["14:05:00"]}, None]
