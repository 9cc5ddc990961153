"""Inputs, outputs, checkpoints and rejects on S3."""

import json

import pytest

from floodmark import FloodmarkError, pipeline
from floodmark.pipeline.jobs.ingest import IngestJob
from floodmark.pipeline.s3 import lease
from floodmark.pipeline.s3.location import S3Location
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.spark.filesystems import locate
from tests.support import lakehouse, s3
from tests.support.feeds import TABLE
from tests.support.pipeline import fail_once, run_job


@pytest.fixture
def ingest(spark, feeds):
    def ingest(path, topic="$in", **options):
        target = Target.find(feeds.servers, feeds.named(topic))
        return run_job(IngestJob([path], target, FileOptions(), **options), spark).counts.written

    return ingest


@pytest.mark.full
def test_a_moved_object_is_not_ingested_twice(ingest, feeds, bucket):
    options = {"checkpoint": f"{bucket}/state", "rejects": f"{bucket}/bad"}
    s3.put(f"{bucket}/in/day 1+.csv", b"n,who\n1,a\n2,b,too long\n3,c\n")
    assert ingest(f"{bucket}/in", **options) == 2
    s3.put(f"{bucket}/in/done/first.csv", b"n,who\n1,a\n2,b,too long\n3,c\n")
    s3.client().delete_object(Bucket=bucket[5:], Key="in/day 1+.csv")
    s3.put(f"{bucket}/in/next.csv", b"n,who\n4,d\n")
    assert ingest(f"s3a{bucket[2:]}/in/", **options) == 1
    assert [each["n"] for each in feeds.values("$in")] == [1, 3, 4]
    [rejected] = s3.contents(f"{bucket}/bad/").values()
    assert json.loads(rejected)["text"] == "2,b,too long"
    assert not any(s3.SECRET.encode() in each for each in s3.contents(bucket).values())


@pytest.mark.full
def test_success_is_marked_only_after_the_data(feeds, bucket, monkeypatch):
    feeds.create("$in")
    feeds.send("$in", {"n": 1, "odd": 1}, {"n": 2, "odd": 0})
    fail_once(monkeypatch, S3Location, "move_to", FloodmarkError("killed"))
    with pytest.raises(FloodmarkError, match="killed"):
        feeds.export("$in", bucket, partition_by=["odd"])
    assert len(s3.parquet_column(bucket, "n")) == 1 and not s3.contents(f"{bucket}/_SUCCESS")
    feeds.export("$in", bucket, partition_by=["odd"])
    assert s3.parquet_column(bucket, "n") == [1, 2] and s3.contents(f"{bucket}/_SUCCESS")


@pytest.mark.full
@pytest.mark.parametrize("format", ["delta", "iceberg"])
def test_a_table_is_upserted_and_read_back(ingest, feeds, bucket, format):
    feeds.create("$in", TABLE)
    for changes in ([("a", {"n": 1}), ("b", {"n": 2})], [("a", {"n": 3})]):
        feeds.send("$in", *changes)
        feeds.export("$in", f"{bucket}/my table", format, checkpoint=f"{bucket}/state")
    assert lakehouse.column(format, f"{bucket}/my table", "n") == [2, 3]
    assert ingest(f"{bucket}/my table", "$back") == 2
    assert not any(s3.SECRET.encode() in each for each in s3.contents(bucket).values())


@pytest.mark.full
def test_a_stream_keeps_its_state_there(feeds, bucket):
    feeds.create("$in")
    for n in (1, 2):
        feeds.send("$in", {"shop": "a", "n": n})
        query = "SELECT shop, sum(n) AS total FROM $in GROUP BY shop"
        feeds.to(query, "delta", f"{bucket}/out", checkpoint=f"{bucket}/state")
    assert lakehouse.column("delta", f"{bucket}/out", "total") == [3]


def test_a_checkpoint_serves_one_run_at_a_time(spark, bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.05)
    folder = locate(spark, f"{bucket}/state")
    with folder.lock("busy"), pytest.raises(FloodmarkError, match="busy"), folder.lock("busy"):
        pass
    assert not s3.contents(bucket)


def test_a_silent_holders_lock_is_taken_over_and_it_writes_no_more(spark, bucket, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 3600)
    monkeypatch.setattr(lease, "TRUSTED_SECONDS", 0)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    folder = locate(spark, f"{bucket}/state")
    with folder.lock("lost"):
        (successor := lease.Lease(folder / ".lock", "busy")).acquire()
        with pytest.raises(FloodmarkError, match="lost"):
            (folder / "offsets/0").write_text("")
    assert list(s3.contents(bucket)) == ["state/.lock"]
    successor.release()


def test_a_wrong_address_is_explained(spark, moto):
    with pytest.raises(FloodmarkError, match="bucket does not exist"):
        pipeline.export(spark.range(1), "s3://missing/table", format="delta")
    with pytest.raises(FloodmarkError, match="credentials in AWS's variables") as raised:
        locate(spark, "s3://key:hunter2@bucket/x")
    assert "hunter2" not in str(raised.value)
