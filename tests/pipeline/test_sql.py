"""Queries over topics, printed or written."""

import json
from dataclasses import replace

import pytest

from floodmark import FloodmarkError, pipeline
from floodmark.errors import UsageError
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.jobs.sql.into import SqlInto
from floodmark.pipeline.jobs.sql.job import SqlJob, as_objects
from floodmark.pipeline.jobs.sql.query import split_statements
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.output import TopicOutput
from floodmark.pipeline.sinks.topic.columns import RecordColumns
from floodmark.pipeline.sinks.topic.target import Target
from tests.support.pipeline import objects, produce


@pytest.fixture(scope="module")
def orders(spark, cluster):
    table = spark.sql("SELECT * FROM VALUES (1, 'é', 10), (2, 'b', 20) AS t(id, Who, timestamp)")
    for topic in ("orders", "old.orders-2"):
        pipeline.write(table, topic, key="Who", bootstrap_servers=cluster.bootstrap_servers)


@pytest.fixture
def job(spark, servers):
    """A session of its own keeps a query's views and settings from the other tests."""
    return lambda text, **more: SqlJob(spark.newSession(), Progress(), servers, text, **more)


def run_stream(job, topic, checkpoint, **columns):
    target = Target.find(job.servers, topic, event_times="timestamp" in columns)
    SqlInto(
        replace(job, checkpoint=str(checkpoint)), TopicOutput(target), RecordColumns(**columns)
    ).run()
    return job.progress.counts


FIRST = {"id": 1, "Who": "é", "timestamp": 10}


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("SELECT * FROM orders WHERE who = 'é';", FIRST),
        ("SELECT '😀' AS s, *, key FROM orders WHERE offset = 0", {"s": "😀", **FIRST, "key": "é"}),
        (
            "SELECT count(*) AS n, count(DISTINCT *) AS d, max(_offset) AS last FROM orders",
            {"n": 2, "d": 2, "last": 1},
        ),
        (
            "WITH orders AS (SELECT * EXCEPT (id), partition FROM orders WHERE offset = 0) "
            "SELECT * FROM orders",
            {"Who": "é", "timestamp": 10, "partition": 0},
        ),
        (
            "SELECT a.*, struct(b.*) AS b FROM orders a JOIN `old.orders-2` b ON a.key = b.key "
            "WHERE a.offset = (SELECT min(offset) FROM orders) AND year(b._timestamp) > 2020",
            {**FIRST, "b": FIRST},
        ),
        ("SELECT * FROM `old.orders-2` WHERE offset = 0", FIRST),
        ("SELECT id % 1 AS key, sum(timestamp) AS n FROM orders GROUP BY key", {"key": 0, "n": 30}),
    ],
)
def test_a_records_own_columns_are_at_hand_but_outside_the_star(orders, job, query, row):
    [text] = as_objects(job(query).result())
    assert list(json.loads(text).items()) == list(row.items())


@pytest.mark.parametrize(
    ("query", "error", "cause"),
    [
        ("SELEC 1", UsageError, "Syntax error at or near 'SELEC'"),
        ("DROP TABLE orders", UsageError, "not a query"),
        ("SELECT * FROM ordres", FloodmarkError, "there is no topic ordres at .*mean orders"),
        ("SELECT nothing FROM orders", UsageError, "`nothing` cannot be resolved"),
        ("SELECT a.key FROM orders a NATURAL JOIN orders b", UsageError, "write USING or ON"),
    ],
)
def test_a_wrong_query_is_explained(orders, job, query, error, cause):
    with pytest.raises(error, match=cause):
        job(query).result()


def test_a_sorted_result_goes_into_a_topic_in_order(orders, job, servers, name):
    once = job("SELECT id FROM orders ORDER BY id DESC")
    SqlInto(once, TopicOutput(Target.find(servers, name)), RecordColumns()).run()
    assert objects(servers, name) == [{"id": 2}, {"id": 1}]
    assert once.progress.counts == Counts(read=2, written=2)


def test_windows_are_written_once_and_bad_and_late_records_are_told_of(
    job, cluster, servers, name, tmp_path
):
    query = (
        f"SELECT minute(window.start) AS minute, count(*) AS n FROM {name} "
        "WATERMARK at DELAY OF INTERVAL 0 SECONDS GROUP BY window(at, '10 minutes')"
    )

    def run(minutes, text=query, **more):
        rows = [{"at": f"2024-01-01T00:{minute:02}:00Z"} for minute in minutes]
        produce(servers, name, rows)
        stream = job(text, schemas={None: "at TIMESTAMP"}, **more)
        return run_stream(stream, f"{name}-out", tmp_path / "state")

    cluster.create_topic(name)
    produce(servers, name, [{"at": "soon"}])
    with pytest.raises(FloodmarkError, match='offset 0: the value of at, "soon", does not fit'):
        run([1, 2, 11])
    assert run([], rejects=str(tmp_path / "bad")) == Counts(read=4, written=1, rejected=1)
    [file] = (tmp_path / "bad").iterdir()
    assert json.loads(file.read_text())["text"] == '{"at": "soon"}'
    with pytest.warns(UserWarning, match="came after the watermark"):
        assert run([3, 12, 21]) == Counts(read=3, written=1, late=1)
    assert objects(servers, f"{name}-out") == [{"minute": 0, "n": 2}, {"minute": 10, "n": 2}]

    with pytest.raises(FloodmarkError, match="was made with the query"):
        run([], query.replace("10 minutes", "5 minutes"))


def test_a_restart_takes_in_a_field_that_came_later(job, cluster, servers, name, tmp_path):
    cluster.create_topic(name)
    for row in ({"n": 1}, {"late": "x", "n": 2}):
        produce(servers, name, [row])
        run_stream(job(f"SELECT * FROM {name}"), f"{name}-out", tmp_path)
    assert objects(servers, f"{name}-out") == [{"n": 1}, {"n": 2, "late": "x"}]


def test_a_stream_cannot_feed_itself(orders, job, servers, tmp_path):
    with pytest.raises(UsageError, match="would read its own rows"):
        run_stream(job("SELECT * FROM orders"), "orders", tmp_path)


def test_a_checkpoint_knows_its_query_by_its_meaning(orders, job, name, tmp_path):
    query = "SELECT id+1 AS n, 'a  b' AS s, now() AS t, now() AS u FROM orders"
    assert run_stream(job(query), name, tmp_path, timestamp="t").written == 2
    commented = query.replace("+", " /* one\n more */ + ").replace("FROM", "-- it's\nFROM") + "; --"
    assert run_stream(job(commented), name, tmp_path, timestamp="t") == Counts()
    with pytest.raises(FloodmarkError, match="was made with the query"):
        run_stream(job(query.replace("a  b", "a b")), name, tmp_path, timestamp="t")
    with pytest.raises(FloodmarkError, match="was made with the timestamp 't', not 'u'"):
        run_stream(job(query), name, tmp_path, timestamp="u")


def test_the_topics_and_their_columns_can_be_listed(orders, job):
    def rows(statement):
        return [tuple(row) for row in job(statement).result().collect()]

    names = rows("show tables;")
    assert {("orders",), ("old.orders-2",)} <= set(names)
    assert [name for (name,) in names if name.startswith("_")] == []
    columns = [("id", "int"), ("Who", "string"), ("timestamp", "int")]
    assert rows("DESCRIBE orders") == rows("-- why\ndesc table `old.orders-2`") == columns
    assert rows("SELECT 'SHOW TABLES' AS `desc`, '${x}'") == [("SHOW TABLES", "${x}")]
    with pytest.raises(FloodmarkError, match="there is no topic ordres"):
        rows("DESCRIBE ordres")


def test_statements_end_only_at_a_semicolon_outside_strings_and_comments(spark):
    assert split_statements(spark, "a ';' -- ;\n;; b `;`; /* ; */") == (
        ["a ';' -- ;\n", " b `;`"],
        "",
    )
    assert split_statements(spark, r"a; b '\';") == (["a"], r" b '\';")
