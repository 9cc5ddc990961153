"""Fields appear and types change, and the totals stay right."""

import datetime
import json
from decimal import Decimal

import duckdb
import pandas
import polars
import pytest

from floodmark import FloodmarkError, pipeline
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.sinks.folder import OutputFolder
from tests.support.pipeline import Crash, delete_before, fail_once

TOTAL = "SELECT sum(amount) AS total FROM $in"


def read_everywhere(folder, *names):
    """Return the rows as pandas, Polars and DuckDB read them, which must be the same."""
    by_pandas = pandas.read_parquet(folder)[list(names)].astype(object)
    listed = ", ".join(names)
    found = [
        list(by_pandas.where(by_pandas.notna(), None).itertuples(index=False, name=None)),
        polars.read_parquet(folder).select(names).rows(),
        duckdb.sql(f"SELECT {listed} FROM '{folder}/**/*.parquet'").fetchall(),
    ]
    first, *others = (sorted(rows, key=lambda row: row[0]) for rows in found)
    assert others == [first, first]
    return first


def test_a_field_that_the_query_does_not_use_makes_no_record_bad(feeds):
    query = "SELECT sum(amount + extra.tip) AS total FROM $in"
    schema = "amount INT, note INT, extra STRUCT<tip: INT, by: INT>"
    feeds.send("$in", {"amount": 5, "extra": {"tip": 0}})
    feeds.send(
        "$in", {"amount": 14, "trace": "t", "note": "x", "extra": {"tip": 1, "by": [], "n": 1}}
    )
    assert feeds.into(query, schemas=schema, rejects="bad") == Counts(read=2, written=1)
    assert feeds.values("$out") == [{"total": 20}]
    with pytest.raises(Exception, match="the schema lacks the field trace"):
        feeds.sql("SELECT * FROM $in", schemas=schema)


@pytest.mark.full
def test_a_type_widens_under_a_running_total_without_doubling_it(feeds):
    for amount in (b"10", b"10.5", b"99999999999999.99"):
        feeds.send("$in", b'{"amount": %s}' % amount)
        assert feeds.into(TOTAL) == Counts(read=1, written=1)
    feeds.send("$in", {"amount": 0})
    with pytest.raises(FloodmarkError, match=r"state anew: .* amount, 10\.5, does not fit BIGINT"):
        feeds.into(TOTAL, types="amount BIGINT")
    assert feeds.into(TOTAL).read == 1
    assert feeds.values("$out")[:2] == [{"total": 10}, {"total": 20.5}]
    assert feeds.sql("SELECT total FROM $out") == [(Decimal("100000000000020.49"),)]


@pytest.mark.full
def test_state_is_not_built_from_a_topic_that_has_lost_records(feeds):
    feeds.send("$in", {"amount": 10})
    feeds.into(TOTAL)
    delete_before(feeds.servers, feeds.named("$in"), 1)
    feeds.send("$in", {"amount": 10.5}, {"amount": 1})
    with pytest.raises(FloodmarkError, match=r"no longer hold every record.*=amount BIGINT' --rej"):
        feeds.into(TOTAL)
    assert feeds.into(TOTAL, types="amount BIGINT", rejects="bad").rejected == 1
    assert feeds.values("$out") == [{"total": 10}, {"total": 11}]


@pytest.mark.full
def test_closed_windows_stay_closed_when_the_state_is_built_anew(feeds):
    query = (
        "SELECT minute(window.start) AS m, sum(amount) AS total FROM $in "
        "WATERMARK at DELAY OF INTERVAL 0 SECONDS GROUP BY window(at, '10 minutes')"
    )
    for sales in ([(1, 1), (11, 10)], [(2, 500), (12, 0.5), (21, 100)]):
        feeds.send("$in", *({"at": f"2024-01-01T00:{m:02}:00", "amount": a} for m, a in sales))
        feeds.into(query)
    assert feeds.values("$out") == [{"m": 0, "total": 1}, {"m": 10, "total": 10.5}]


def test_an_export_takes_in_new_columns_and_wider_types(feeds, tmp_path, monkeypatch):
    for row in ({"id": 1, "amount": 10, "later": None}, {"id": 2, "amount": 10}):
        feeds.send("$in", row)
        feeds.export("$in", checkpoint="state")
    feeds.send("$in", {"id": 3, "amount": 10.5, "later": 7, "note": "new"})
    fail_once(monkeypatch, OutputFolder, "move_in", Crash())
    with pytest.raises(Crash):
        feeds.export("$in", checkpoint="state")
    feeds.export("$in", checkpoint="state")
    rows = [(1, 10, None, None), (2, 10, None, None), (3, 10.5, 7, "new")]
    assert read_everywhere(tmp_path / "out", "id", "amount", "later", "note") == rows

    feeds.send("$in", {"id": 4, "amount": 1})
    with pytest.raises(FloodmarkError, match=r"earlier value of amount does not fit INT: 10\.5"):
        feeds.export("$in", checkpoint="state", types="amount INT")


def test_folders_keep_codes_and_nulls(feeds, tmp_path):
    rows = []
    for codes in (["a/b"], ["00501", None, ""]):
        feeds.send(
            "$in", *({"id": len(rows) + n, "zip": code, "day": "x"} for n, code in enumerate(codes))
        )
        rows += list(enumerate(codes, len(rows)))
        feeds.export("$in", checkpoint="state", partition_by=["day", "zip"])
        assert read_everywhere(tmp_path / "out", "id", "zip") == rows
    feeds.export("$in", "once", partition_by=["zip"])
    assert read_everywhere(tmp_path / "once", "id", "zip") == rows
    assert (tmp_path / "out/day=x/zip_folder=00501").is_dir()


def test_times_are_found_or_given_and_the_rest_is_inferred(feeds, tmp_path):
    times = {
        "utc": "2026-12-01T01:00:00+01:00",
        "local": "2026-12-01 00:00:00",
        "day": "2026-12-01",
    }
    feeds.send("$in", *({"n": 1, "at": at, **times} for at in (1796083200000, 1796083200)))
    feeds.export("$in", types="at TIMESTAMP")
    moment = datetime.datetime(2026, 12, 1)
    in_utc = moment.replace(tzinfo=datetime.UTC)
    assert (
        polars.read_parquet(tmp_path / "out").rows()
        == [(1, in_utc, in_utc, moment, "2026-12-01")] * 2
    )


@pytest.mark.full
def test_numbers_never_become_text_or_lose_digits_in_silence(feeds, spark):
    long = b"0." + b"1234567890" * 4
    feeds.send(
        "$in",
        {
            "amount": 9,
            "code": 1,
            "color": "a",
            "in": {"x": 1, "X": 2},
            "rate": float("nan"),
            "s": "NaN",
        },
        {"amount": 100, "Color": "b", "rate": 1.5},
        b'{"amount": "12.50", "code": "n/a", "long": %s, "deep": {"n": [1e3, 99999999999999.99]}}'
        % long,
    )
    query = "SELECT max(amount), sum(rate), max(s), max(Color), max(in.X), max(deep.n[1]) FROM $in"
    assert feeds.sql(query) == [(100, 1.5, "NaN", "b", 2, Decimal("99999999999999.99"))]
    with pytest.raises(Exception, match='offset 2: the value of code, "n/a", does not fit BIGINT'):
        feeds.sql("SELECT max(code) FROM $in")
    with pytest.raises(Exception, match=r"offset 2: the value of long, 0\.123.* does not fit"):
        feeds.sql("SELECT max(long) FROM $in")

    assert feeds.sql("SELECT sum(amount) FROM $in", types="amount DOUBLE") == [(121.5,)]

    feeds.send("$text", {"amount": "12.50"})
    feeds.export("$text", checkpoint="state")
    feeds.send("$text", {"amount": 9})
    with pytest.raises(FloodmarkError, match="the value of amount, 9, does not fit STRING"):
        feeds.export("$text", checkpoint="state")
    feeds.export("$text", checkpoint="state", types="amount DECIMAL(9,2)")
    assert read_everywhere(feeds.folder / "out", "amount") == [(9,), (12.5,)]


def test_a_long_number_in_a_compact_record_widens_a_stored_double(feeds, spark):
    pipeline.write(spark.sql("SELECT 0.1D + 0.2D AS n"), topic := feeds.named("$in"))
    assert pipeline.read(spark, topic).dtypes == [("n", "double")]
    feeds.send("$in", json.dumps({"n": 0}).replace(" 0", "99999999999999.99").encode())
    assert pipeline.read(spark, topic).collect()[1].n == Decimal("99999999999999.99")


@pytest.mark.full
def test_an_aggregate_whose_state_is_bytes_widens_too(feeds):
    for amount in (10, 10.5):
        feeds.send("$in", {"amount": amount, "extra": {"tip": 1, str(amount): 1}}, b"bad")
        query = "SELECT median(amount) AS m, sum(extra.tip) AS tips FROM $in"
        feeds.into(query, types="extra STRUCT<tip: INT>", rejects="bad")
    assert feeds.table("$out") == {"{}": {"m": 10.25, "tips": 2}}
