"""A topic as a table: updated and deleted keys give the right totals."""

import os
import sys
import warnings
from pathlib import Path

import duckdb
import pytest

from floodmark import Cluster, FloodmarkError, pipeline
from floodmark.errors import UsageError
from floodmark.pipeline.jobs.ingest import IngestJob
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.options import FileOptions
from tests.support.commands import run
from tests.support.feeds import QUICKLY_COMPACTED, TABLE
from tests.support.manual import blocks
from tests.support.pipeline import fail_once, run_job

REVENUE = (
    "SELECT segment, sum(amount) AS revenue FROM $orders o LEFT JOIN {} c ON o.customer = c.id "
    "GROUP BY segment"
)


def customer(number, segment):
    return str(number), segment and {"id": number, "segment": segment}


def order(number, amount):
    return {"customer": number, "amount": amount}


def test_a_compacted_topic_is_its_last_values_and_any_topic_can_be(feeds, spark):
    changes = [customer(1, "old"), customer(2, "gone"), customer(1, "new"), customer(2, None)]
    feeds.create("$customers", TABLE)
    feeds.send("$orders", order(1, 200), order(1, 31.5), order(2, 5))
    for topic in ("$customers", "$plain"):
        feeds.send(topic, *changes)
    for table in ("$customers", "LATEST(`$plain`)"):
        assert set(feeds.sql(REVENUE.format(table))) == {("new", 231.5), (None, 5)}
    assert feeds.sql("SELECT $plain.*, key FROM latest($plain)") == [(1, "new", "1")]
    last_change = (None, None, "2", 0, 3, True)
    assert feeds.sql("SELECT * FROM history($customers) ORDER BY offset")[2:] == [
        (1, "new", "1", 0, 2, False),
        last_change,
    ]
    with pytest.warns(UserWarning, match=r"several records with one key.* join latest\(.*plain\)"):
        feeds.sql(REVENUE.format("$plain"))
    with pytest.raises(Exception, match="offset 0: it has no key"):
        feeds.sql("SELECT * FROM latest($orders) WHERE offset = 0")

    customers, plain = feeds.named("$customers"), feeds.named("$plain")
    table = pipeline.read(spark, customers)
    assert table.collect() == pipeline.latest(spark, plain).collect() == [(1, "new")]
    assert pipeline.history(spark, customers).collect()[-1] == last_change
    assert pipeline.read(spark, plain).count() == 3


def test_ingest_makes_a_table_whose_key_has_several_columns_and_nulls(feeds, tmp_path):
    file, topic = tmp_path / "a.csv", feeds.named("$stock")
    for rows in ("a,,1\na,1,2\n,,3\n", "a,,4\n"):
        file.write_text(f"shop,shelf,n\n{rows}")
        assert run("ingest", file, "--topic", topic, "--key", "shop,Shelf", "--table")[0] == 0
    assert {key: row["n"] for key, row in feeds.table("$stock").items()} == {
        '{"shop":"a","shelf":null}': 4,
        '{"shop":"a","shelf":1}': 2,
        '{"shop":null,"shelf":null}': 3,
    }
    assert feeds.topic("$stock").is_table()
    assert "needs a key" in run("ingest", file, "--topic", topic)[2]


@pytest.mark.full
def test_a_key_stays_the_same_when_its_column_gains_a_fraction(feeds, spark, tmp_path):
    for ids in ("1\n20000000", "1.0\n20000000.0\n2.50"):
        (tmp_path / "a.csv").write_text(f"id\n{ids}\n")
        target = Target.find(feeds.servers, feeds.named("$in"))
        target.make_table(required=True)
        run_job(IngestJob([str(tmp_path / "a.csv")], target, FileOptions(), ["id"]), spark)
    pipeline.write(spark.sql("SELECT 2e7 AS id"), target.name, key="id")
    assert sorted(feeds.table("$in")) == ["1", "2.5", "20000000"]


@pytest.mark.full
def test_an_aggregate_is_a_table_only_if_its_key_covers_its_groups(feeds):
    feeds.send("$in", *({"a": a, "b": b} for a, b in [("x", 1), ("x", None), (None, 1)]))
    query = "SELECT a AS shop, b, count(*) AS n FROM $in GROUP BY a, b"
    feeds.into(query)
    assert feeds.topic("$out").is_table()
    assert sorted(feeds.table("$out")) == [
        '{"shop":"x","b":1}',
        '{"shop":"x","b":null}',
        '{"shop":null,"b":1}',
    ]
    with pytest.warns(UserWarning, match="is no table"):
        feeds.into(query, "$partial", key="shop")
    assert feeds.topic("$partial").setting("retention.ms") == "-1"
    assert feeds.sql("SELECT count(*) FROM $partial") == [(3,)]
    with pytest.raises(UsageError, match="is compacted, but the result is no table"):
        feeds.into(query, key="shop", checkpoint="other")


@pytest.mark.full
def test_a_batch_looks_up_the_table_as_it_was_even_on_a_replay(feeds, monkeypatch):
    query = REVENUE.format("$customers")
    feeds.create("$customers", QUICKLY_COMPACTED)
    feeds.send("$customers", customer(1, "retail"), customer(2, "trade"))
    feeds.send("$orders", order(1, 10), order(2, 20), order(3, 1))
    fail_once(monkeypatch, TopicSink, "_commit", OSError("the driver dies"), after=False)
    with pytest.raises(FloodmarkError, match="the driver dies"):
        feeds.into(query)

    feeds.send("$customers", customer(1, "trade"), customer(2, None))
    feeds.compact("$customers", lambda records: customer(1, "retail") not in records)
    # The fraction makes the job build its state anew, which needs the old table again.
    feeds.send("$orders", order(1, 100.5), order(2, 200))
    feeds.into(query)
    totals = {row["segment"]: row["revenue"] for row in feeds.table("$out").values()}
    assert totals == {"retail": 10, "trade": 120.5, None: 201}


@pytest.mark.full
def test_a_query_over_tables_is_computed_again_and_deletes_what_vanishes(feeds):
    query = "SELECT segment, count(*) AS n FROM $customers GROUP BY segment"
    feeds.create("$customers", TABLE)
    feeds.send("$customers", customer(1, "a"), customer(2, "b"), customer(3, "c"))
    assert [feeds.into(query).written for _ in range(2)] == [3, 0]
    feeds.send("$customers", customer(2, "a"))
    assert feeds.into(query).written == 2
    assert {key: row["n"] for key, row in feeds.table("$out").items()} == {"a": 2, "c": 1}
    with pytest.raises(FloodmarkError, match="2 rows of the result have the key a"):
        feeds.into("SELECT * FROM $customers", "$clash", key="segment")


@pytest.mark.parametrize("checkpoint", ["state", pytest.param(None, marks=pytest.mark.full)])
def test_a_copy_of_a_table_keeps_keys_and_deletions(feeds, checkpoint):
    feeds.create("$in", TABLE)
    for changes in (
        [("a", {"n": 1}), ("b", {"n": 2}), ("c", {"n": 3})],
        [("a", None), ("b", {"n": 0})],
    ):
        feeds.send("$in", *changes)
        feeds.into("SELECT * FROM $in WHERE n > 0", checkpoint=checkpoint)
    assert feeds.table("$out") == {"c": {"n": 3}}
    assert feeds.topic("$out").is_table()


@pytest.mark.parametrize("checkpoint", ["state", pytest.param(None, marks=pytest.mark.full)])
def test_a_rejected_update_deletes_nothing_from_a_copy(feeds, checkpoint):
    feeds.create("$in", TABLE)
    for changes in ([("a", {"n": 1}), ("b", {"n": 2})], [("a", {"n": "oops"}), ("b", None)]):
        feeds.send("$in", *changes)
        counts = feeds.into(
            "SELECT * FROM $in", checkpoint=checkpoint, rejects="bad", types="n INT"
        )
    assert (feeds.table("$out"), counts.rejected) == ({"a": {"n": 1}}, 1)


def test_deletions_are_written_and_a_stream_reads_every_record(feeds, spark, tmp_path):
    rows = spark.sql("VALUES (1, 'a', false), (2, 'b', NULL), (1, 'a', true)").toDF(
        "id", "s", "gone"
    )
    topic = feeds.named("$in")
    pipeline.write(rows.coalesce(1), topic, key="id", deleted="gone", as_table=True)
    assert feeds.records("$in") == [
        ("1", {"id": 1, "s": "a"}),
        ("2", {"id": 2, "s": "b"}),
        ("1", None),
    ]
    assert pipeline.read(spark, topic).collect() == [(2, "b")]
    stream, copy = pipeline.read_stream(spark, topic), feeds.named("$all")
    pipeline.write_stream(
        stream, copy, checkpoint=tmp_path / "s", available_now=True
    ).awaitTermination()
    assert len(feeds.records("$all")) == 2


def test_a_join_of_two_streams_names_latest(feeds):
    feeds.send("$orders", order(1, 5))
    feeds.send("$plain", customer(1, "a"))
    query = "SELECT amount, segment FROM $orders {} JOIN $plain ON customer = id"
    with pytest.raises(UsageError, match=r"join latest\(TOPIC\)"):
        feeds.into(query.format("LEFT"))
    with (
        warnings.catch_warnings(),
        pytest.raises(UserWarning, match=r"for ever.* latest\(.*plain\)"),
    ):
        warnings.filterwarnings("error", "a join of two streams")
        feeds.into(query.format("INNER"))


def test_duckdb_gets_the_current_rows_from_an_exported_table(feeds, tmp_path):
    def current():
        last = "row_number() OVER (PARTITION BY _key ORDER BY _offset DESC) = 1"
        query = (
            f"SELECT id, segment FROM read_parquet(?) QUALIFY {last} AND NOT _deleted ORDER BY id"
        )
        return duckdb.execute(query, [f"{tmp_path}/out/*.parquet"]).fetchall()

    feeds.create("$in", QUICKLY_COMPACTED | {"delete.retention.ms": "1"})
    feeds.send("$in", customer(1, "a"), customer(2, "b"), customer(3, "c"), customer(2, None))
    feeds.export("$in", checkpoint="state")
    assert current() == [(1, "a"), (3, "c")]
    # The job is away until even the tombstone has gone.
    feeds.send("$in", customer(3, None), customer(1, "z"))
    feeds.compact("$in", lambda records: "3" not in dict(records))
    feeds.export("$in", checkpoint="state")
    feeds.export("$in", "once")
    assert current() == duckdb.sql(f"FROM '{tmp_path}/once/*.parquet'").fetchall() == [(1, "z")]


@pytest.mark.full
def test_the_manuals_example_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with Cluster() as cluster:
        monkeypatch.setenv("FLOODMARK_BOOTSTRAP_SERVERS", cluster.bootstrap_servers)
        status, output, errors = run("".join(blocks("docs/tables.md", "sh")), program=("sh", "-ec"))
    assert (status, errors) == (0, "")
    assert output.endswith("".join(blocks("docs/tables.md", "text")))


def test_a_copy_is_ordered_by_the_users_own_columns(feeds):
    feeds.create("$in", TABLE)
    feeds.send("$in", ("a", {"n": 2}), ("b", {"n": 1}))
    feeds.into("SELECT n -- FROM\nFROM $in ORDER BY 1 DESC LIMIT 1", checkpoint=None)
    assert feeds.table("$out") == {"a": {"n": 2}}


@pytest.mark.full
def test_other_types_and_new_customers_on_one_day_meet_in_the_lookup(feeds):
    feeds.create("$customers", TABLE)
    for number, types in ((1, {}), (2, {feeds.named("$orders"): "amount DOUBLE"})):
        feeds.send("$customers", customer(number, str(number)))
        feeds.send("$orders", order(number, 10))
        feeds.into(REVENUE.format("$customers"), types=types)
    assert {key: row["revenue"] for key, row in feeds.table("$out").items()} == {"1": 10, "2": 10}
