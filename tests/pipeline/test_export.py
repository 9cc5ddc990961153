"""Export, as pandas, DuckDB and Spark see its folder."""

import base64
import json
import os
import shutil
import stat
from dataclasses import replace

import duckdb
import pandas
import pytest
from confluent_kafka.admin import NewPartitions

from floodmark import FloodmarkError
from floodmark.pipeline.checkpoint.store import Checkpoint, locked
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.jobs.export import ExportJob
from floodmark.pipeline.location import LocalLocation
from floodmark.pipeline.sinks.folder import OutputFolder
from floodmark.pipeline.sources.topic.offsets import unread
from floodmark.pipeline.topic import Topic
from tests.support.pipeline import (
    Crash,
    administer,
    delete_before,
    fail_once,
    lag,
    open_transaction,
    produce,
    run_job,
)


@pytest.fixture
def job(cluster, servers, name, tmp_path):
    cluster.create_topic(name)
    return ExportJob(Topic.existing(servers, name), str(tmp_path / "out"))


def add(job, numbers, partition=0):
    rows = [{"n": number, "odd one": number % 2} for number in numbers]
    produce(job.topic.servers, job.topic.name, rows, partition)


def numbers_in(spark, folder):
    by_pandas = sorted(pandas.read_parquet(folder)["n"])
    by_duckdb = duckdb.execute("SELECT n FROM read_parquet(?)", [f"{folder}/**/*.parquet"])
    assert sorted(number for (number,) in by_duckdb.fetchall()) == by_pandas
    assert sorted(row.n for row in spark.read.parquet(folder).collect()) == by_pandas
    return by_pandas


def test_a_bad_record_stops_it_or_is_set_aside(spark, servers, job, tmp_path):
    produce(servers, job.topic.name, [{"n": 1}, b"plain\xff", None])
    job = replace(job, folder=str(tmp_path / "odd [1]* %20:"))
    with pytest.raises(FloodmarkError, match=r"partition 0, offset 1: not UTF-8 text: plain"):
        run_job(job, spark)
    assert os.listdir(tmp_path) == []

    progress = run_job(replace(job, rejects=str(tmp_path / "bad")), spark)
    assert progress.counts == Counts(read=2, written=1, rejected=1, tombstones=1)
    assert pandas.read_parquet(job.folder).to_dict("list") == {"n": [1]}
    [file] = (tmp_path / "bad").iterdir()
    reject = json.loads(file.read_text())
    assert (reject["partition"], reject["offset"], reject["reason"]) == (0, 1, "not UTF-8 text")
    assert base64.b64decode(reject["bytes"]) == b"plain\xff"


def test_an_empty_topic_needs_a_schema(spark, job):
    os.mkdir(job.folder)
    with pytest.raises(FloodmarkError, match="holds no JSON object"):
        run_job(job, spark)
    assert run_job(replace(job, schema="a INT"), spark).counts == Counts()
    assert pandas.read_parquet(job.folder).to_dict("list") == {"a": []}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"rejects": "out"}, "--rejects .*/out would be read as part of"),
        ({"rejects": "out/bad"}, "--rejects .*/out/bad would be read as part of"),
        ({"checkpoint": "out/state"}, r"would be read as part of .*/out/_checkpoint"),
        ({"partition_by": ["_day"]}, "readers pass over a folder"),
    ],
)
def test_a_folder_that_readers_would_misread_is_refused(
    spark, job, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FloodmarkError, match=cause):
        run_job(replace(job, **options), spark)
    assert os.listdir(tmp_path) == []


def test_a_first_run_that_failed_leaves_nothing_in_the_way(spark, job, tmp_path, monkeypatch):
    add(job, range(4))
    os.mkdir(job.folder)
    job = replace(job, partition_by=["odd one"])
    fail_once(monkeypatch, OutputFolder, "publish", Crash())
    with pytest.raises(Crash):
        run_job(job, spark)
    run_job(job, spark)
    assert numbers_in(spark, job.folder) == [0, 1, 2, 3]
    with pytest.raises(FloodmarkError, match="is not empty"):
        run_job(job, spark)

    job = replace(job, folder=str(tmp_path / "more"), checkpoint=str(tmp_path / "more/_state"))
    with pytest.raises(FloodmarkError, match="'od' is not among the columns"):
        run_job(replace(job, partition_by=["od"]), spark)
    assert run_job(job, spark).counts == Counts(read=4, written=4)


@pytest.mark.full
def test_a_rerun_after_a_crash_at_any_step_adds_only_what_is_missing(
    spark, servers, job, tmp_path, monkeypatch
):
    job = replace(job, checkpoint=str(tmp_path / "checkpoint"), partition_by=["odd one"])
    add(job, range(4))
    run_job(job, spark)
    administer(servers, "create_partitions", [NewPartitions(job.topic.name, 2)])
    add(job, range(4, 8), partition=1)
    for owner, method, after in [(Checkpoint, "plan", True), (Checkpoint, "commit", False)]:
        fail_once(monkeypatch, owner, method, Crash(), after=after)
        with pytest.raises(Crash):
            run_job(job, spark)
    add(job, [8])
    assert run_job(job, spark).counts == Counts(read=5, written=5)
    assert run_job(job, spark).counts == Counts()
    assert numbers_in(spark, job.folder) == list(range(9))
    assert sorted(os.listdir(job.folder)) == ["odd one=0", "odd one=1"]
    assert lag(servers, "floodmark-out", job.topic.name) == 0

    produce(servers, job.topic.name, [{"n": 9, "late": 1, "odd one": 1}])
    assert run_job(job, spark).counts == Counts(read=1, written=1)
    assert numbers_in(spark, job.folder) == list(range(10))
    assert pandas.read_parquet(job.folder)["late"].sum() == 1


def test_what_would_skip_or_repeat_rows_is_refused(spark, servers, job, tmp_path, impatient):
    once, job = job, replace(job, checkpoint=str(tmp_path / "checkpoint"))
    add(job, [0])
    with open_transaction(servers, job.topic.name, {"n": -1}):
        add(job, [1, 2])
        with pytest.raises(FloodmarkError, match="holds back offsets 1 to 3"):
            run_job(once, spark)
        assert "holds back offsets 1 to 3" in run_job(job, spark).held_back

    delete_before(servers, job.topic.name, 3)
    with pytest.raises(FloodmarkError, match=r"offsets 1 to 2 .* --accept-data-loss"):
        run_job(job, spark)
    with pytest.warns(UserWarning, match="offsets 1 to 2"):
        run_job(replace(job, accept_loss=True), spark)
    assert numbers_in(spark, job.folder) == [0, 2]

    with pytest.raises(FloodmarkError, match=r"was made with the output .*/out', not .*/other'"):
        run_job(replace(job, folder=str(tmp_path / "other")), spark)
    with pytest.raises(FloodmarkError, match="holds rows from an earlier one"):
        run_job(replace(job, checkpoint=str(tmp_path / "other")), spark)
    with (
        locked(LocalLocation(job.checkpoint)),
        pytest.raises(FloodmarkError, match="another run is using"),
    ):
        run_job(job, spark)
    min((tmp_path / "out").iterdir()).unlink()
    with pytest.raises(FloodmarkError, match="has lost 1 of the 2 files"):
        run_job(job, spark)
    shutil.rmtree(job.checkpoint)
    with pytest.raises(FloodmarkError, match=r"Either that checkpoint was deleted.* --new-job"):
        run_job(job, spark)
    assert not os.path.exists(job.checkpoint)
    assert run_job(replace(job, new_job=True), spark).counts == Counts(read=1, written=1)


def test_an_end_before_the_checkpoint_is_never_taken_for_true(job, impatient):
    add(job, [0])
    with pytest.raises(FloodmarkError, match="up to offset 2, but it now ends at 1"):
        unread(job.topic, [2], accept_loss=True)
    with pytest.raises(FloodmarkError, match="had 2 partitions, and now has 1"):
        unread(job.topic, [0, 0], accept_loss=True)


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_files_and_folders_are_on_disk_before_the_job_calls_them_done(
    spark, servers, job, tmp_path, monkeypatch, has_checkpoint
):
    synced, fsync = set(), os.fsync

    def recording(descriptor):
        """A folder must be synced with its last entries in it."""
        status = os.fstat(descriptor)
        entries = os.listdir(descriptor) if stat.S_ISDIR(status.st_mode) else ()
        if not (tmp_path / "state/commits/0").exists():
            synced.update((status.st_ino, name) for name in (None, *entries))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", recording)
    add(job, range(4))
    produce(servers, job.topic.name, [b"bad"])
    state = str(tmp_path / "state") if has_checkpoint else None
    bad = str(tmp_path / "bad")
    run_job(replace(job, checkpoint=state, rejects=bad, partition_by=["odd one"]), spark)
    written = [*tmp_path.glob("out/**"), *tmp_path.glob("[ob]*/**/part-*")]
    assert len(written) == 6
    for path in written:
        assert {(path.stat().st_ino, None), (path.parent.stat().st_ino, path.name)} <= synced, path


def test_a_checkpoint_without_batches_does_not_add_to_a_filled_folder(
    spark, servers, job, tmp_path
):
    produce(servers, job.topic.name, [{"n": 1}, b"bad"])
    resumable, bad = replace(job, checkpoint=str(tmp_path / "state")), str(tmp_path / "bad")
    with pytest.raises(FloodmarkError, match="offset 1"):
        run_job(resumable, spark)
    run_job(replace(job, rejects=bad), spark)
    with pytest.raises(FloodmarkError, match="is not empty"):
        run_job(replace(resumable, rejects=bad), spark)
    assert numbers_in(spark, job.folder) == [1]
