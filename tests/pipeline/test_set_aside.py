"""Bad and late records are counted, kept and limited, and can be replayed."""

import json

import pytest

from floodmark import FloodmarkError
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.jobs.replay import ReplayJob
from floodmark.pipeline.sinks.folder import OutputFolder
from floodmark.pipeline.sinks.topic.markers import TopicMarker
from floodmark.pipeline.sinks.topic.target import Target
from tests.support.commands import finish, started
from tests.support.operator import Operator
from tests.support.pipeline import Crash, fail_once, run_job

TOTAL = "SELECT sum(amount) AS total FROM $in"


def replay(feeds, rejects, topic="$in", **options):
    target = Target.find(feeds.servers, feeds.named(topic))
    return run_job(ReplayJob(feeds.named(rejects), target, **options), feeds.spark).counts.written


def test_a_batch_with_too_many_bad_records_is_not_committed(feeds):
    options = {"checkpoint": "state", "rejects": "bad", "schema": "n INT"}
    feeds.send("$in", *[{"n": "x"}] * 10)
    with pytest.raises(FloodmarkError, match=r'all 10 records .* n, "x", .* --max-rejects 10'):
        feeds.export("$in", **options)
    feeds.send("$in", {"n": 1})
    with pytest.raises(
        FloodmarkError, match=r"10 records of a batch are bad, and --max-rejects is 9"
    ):
        feeds.export("$in", max_rejects=9, **options)
    assert feeds.rejects() == [] and not (feeds.folder / "out").exists()
    assert feeds.export("$in", max_rejects=10, **options) == Counts(11, 1, 10)


@pytest.mark.full
def test_late_rows_are_kept_and_a_time_far_ahead_is_a_bad_record(feeds):
    query = (
        "SELECT minute(window.start) AS m, count(*) AS n FROM $in "
        "WATERMARK at DELAY OF INTERVAL 0 SECONDS GROUP BY window(at, '10 minutes')"
    )

    def send(*minutes):
        feeds.send("$in", *({"at": f"2024-01-01T00:{each:02}:00Z"} for each in minutes))

    send(1, 15)
    feeds.send("$in", {"at": "2999-01-01T00:00:00Z"})
    with pytest.raises(FloodmarkError, match=r"offset 2: its event time, 2999-01-01.* over a day"):
        feeds.into(query)
    assert feeds.into(query, rejects="bad") == Counts(read=3, written=1, rejected=1)
    # Minute 12 is behind the watermark, but its window is still open.
    send(2, 3, 12, 21)
    with pytest.warns(UserWarning, match=r"are in .*state-out/late \(2\)"):
        assert feeds.into(query) == Counts(read=4, written=1, late=2)
    assert feeds.values("$out") == [{"m": 0, "n": 1}, {"m": 10, "n": 2}]
    assert replay(feeds, str(feeds.folder / "state-out/late"), "$late") == 2
    assert sorted(row["at"][14:16] for row in feeds.values("$late")) == ["02", "03"]


@pytest.mark.full
def test_rejects_join_the_transaction_and_are_replayed_for_that_job_alone(
    feeds, monkeypatch, tmp_path
):
    options = {"types": "amount BIGINT", "rejects": "topic:$bad"}
    feeds.send("$in", {"amount": 10})
    feeds.into(TOTAL, **options)
    feeds.send("$in", {"amount": 0.5}, {"amount": 1})
    fail_once(monkeypatch, TopicMarker, "write", OSError("the driver dies"))
    with pytest.raises(FloodmarkError, match="the driver dies"):
        feeds.into(TOTAL, **options)
    assert feeds.values("$bad") == []
    feeds.into(TOTAL, **options)
    assert [each["text"] for each in feeds.values("$bad")] == ['{"amount": 0.5}']

    assert [replay(feeds, "topic:$bad", checkpoint=str(tmp_path / "r")) for _ in range(2)] == [1, 0]
    feeds.into(TOTAL, types="amount DOUBLE")
    assert [row["total"] for row in feeds.values("$out")] == [10, 11, 11.5]
    assert feeds.sql(TOTAL) == [(11.5,)]


def test_an_exports_rejects_reach_their_topic_once_and_mended_text_is_replayed(feeds, monkeypatch):
    feeds.send("$in", {"n": 1}, b'{"n": 2')
    fail_once(monkeypatch, OutputFolder, "publish", Crash())
    with pytest.raises(Crash):
        feeds.export("$in", checkpoint="state", rejects="topic:$bad")
    feeds.send("$in", b"worse")
    assert feeds.export("$in", checkpoint="state", rejects="topic:$bad") == Counts(3, 1, 2)
    first, second = feeds.values("$bad")
    assert (first["offset"], second["offset"]) == (1, 2)

    (file := feeds.folder / "mended.json").write_text(
        json.dumps(first | {"text": '{"n": 2}'}) + "\n" + json.dumps(second | {"topic": "other"})
    )
    with pytest.warns(UserWarning, match="only those of .*_in are replayed"):
        assert replay(feeds, str(file)) == 1
    assert feeds.export("$in", checkpoint="state") == Counts(read=1, written=1)
    assert feeds.sql("SELECT n FROM $in", rejects="others") == [(1,)]


def test_from_takes_a_time_or_an_offset(feeds):
    feeds.create("$in", {"retention.ms": "-1"})
    for day in (1, 2, 3):
        feeds.send("$in", {"amount": day}, timestamp=day * 86_400_000)
    assert feeds.sql(TOTAL, start="2") == [(3,)]
    assert feeds.into(TOTAL, start="1970-01-03").read == 2
    feeds.send("$in", {"amount": 0}, timestamp=1)
    assert feeds.into(TOTAL, start="1970-01-03").read == 1
    assert feeds.values("$out") == [{"total": 5}] * 2
    assert feeds.export("$in", checkpoint="state", start="1970-01-03T02:00+01:00").written == 2
    printed = Operator(feeds.servers)("consume", feeds.named("$in"), "--from", "1970-01-03")
    assert printed == '{"amount": 2}\n{"amount": 3}\n{"amount": 0}\n'


@pytest.mark.full
def test_a_following_job_widens_its_types_and_tells_what_it_sets_aside(feeds, tmp_path):
    feeds.send("$in", {"amount": 10}, b"bad")
    options = (
        "--checkpoint",
        tmp_path / "state",
        "--rejects",
        tmp_path / "bad",
        "--follow",
        "--json",
    )
    with started("sql", feeds.named(TOTAL), "--into", feeds.named("$out"), *options) as process:
        assert process.stderr.readline() == "floodmark: 2 rows read so far (1 rejected, 0 late)\n"
        feeds.send("$in", {"amount": 10.5, "trace": "t"}, b"bad")
        assert process.stderr.readline() == "floodmark: 4 rows read so far (2 rejected, 0 late)\n"
        process.terminate()
        status, output, _ = finish(process)
    assert (status, json.loads(output)["rows_rejected"], json.loads(output)["rows_late"]) == (
        0,
        2,
        0,
    )
    assert feeds.values("$out")[-1] == {"total": 20.5}
