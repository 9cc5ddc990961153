"""Files to a topic: whole files, once each."""

import datetime
import json
import os
import shutil
import warnings
from dataclasses import replace
from decimal import Decimal

import deltalake
import pyarrow.parquet
import pytest

from floodmark import pipeline
from floodmark.cli.pipeline.preview import print_preview
from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.counts import Counts
from floodmark.pipeline.identifiers import short_hash
from floodmark.pipeline.jobs.export import ExportJob
from floodmark.pipeline.jobs.ingest import IngestJob
from floodmark.pipeline.location import LocalLocation
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.listing import list_files
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.sent import SentFiles
from floodmark.pipeline.topic import Topic
from tests.support.pipeline import Crash, column, fail_once, objects, run_job


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def ingest(spark, servers, name, folder):
    def ingest(key=None, partitions=None, **more):
        job = IngestJob(
            [str(folder)],
            Target.find(servers, name, partitions),
            FileOptions(),
            [key] if key else (),
        )
        return run_job(replace(job, **{flag: str(more[flag]) for flag in more}), spark).counts

    return ingest


def test_a_key_keeps_its_order_within_files_and_across_them(
    ingest, servers, name, folder, small_splits
):
    """The later file is the larger, which Spark reads first, and in several tasks."""
    for file, numbers in (("1.csv", range(100)), ("2.csv", range(100, 5000))):
        (folder / file).write_text("user,n\n" + "".join(f"u{n % 10},{n}\n" for n in numbers))
    assert ingest(key="user", partitions=3) == Counts(read=5000, written=5000)
    rows = objects(servers, name)
    for user in range(10):
        assert [row["n"] for row in rows if row["user"] == f"u{user}"] == [*range(user, 5000, 10)]
    with pytest.raises(UsageError, match="partition count is 3, not 4"):
        ingest(partitions=4)


def test_a_bad_row_stops_it_before_the_topic_exists_or_is_set_aside(
    ingest, servers, name, folder, tmp_path
):
    (folder / "a.csv").write_text("a,b\n1,2\n")
    (folder / "b.csv").write_text(f"a,b\n3,4\n5\n6,{'x' * 2_000_000}\n")
    with pytest.raises(FloodmarkError, match=r"b\.csv.* row 3"):
        ingest()
    assert Topic.find(servers, name) is None
    with pytest.raises(UsageError, match="would be read as input"):
        ingest(rejects=folder / "bad")

    assert ingest(rejects=tmp_path / "bad") == Counts(read=4, written=2, rejected=2)
    assert column(servers, name, "a") == [1, 3]
    [file] = (tmp_path / "bad").iterdir()
    rejects = sorted(map(json.loads, file.read_text().splitlines()), key=lambda row: row["row"])
    assert [(row["row"], row["text"][:3]) for row in rejects] == [(3, "5"), (4, "6,x")]


def test_a_rerun_sends_only_what_has_not_arrived(
    ingest, servers, name, folder, tmp_path, monkeypatch
):
    checkpoint = tmp_path / "checkpoint"
    assert ingest(checkpoint=checkpoint) == Counts()
    for number, has_arrived in ((1, True), (2, False)):
        (folder / f"{number}.csv").write_text(
            f"n,zip\n{number},{'0' if has_arrived else '1'}0501\n"
        )
        fail_once(monkeypatch, TopicSink, "_commit", Crash(), after=has_arrived)
        with pytest.raises(Crash):
            ingest(checkpoint=checkpoint)
    (folder / "2.csv").write_text("n,zip\n22,10501\n")
    assert ingest(checkpoint=checkpoint) == Counts(read=1, written=1)
    assert objects(servers, name) == [{"n": 1, "zip": "00501"}, {"n": 22, "zip": "10501"}]

    (folder / "1.csv").rename(folder / "renamed.csv")
    with pytest.warns(UserWarning, match="renamed.csv is left out"):
        assert ingest(checkpoint=checkpoint) == Counts()
    (folder / "2.csv").write_text("n,zip\n22,10501\n23,10501\n")
    with pytest.raises(FloodmarkError, match=r"2\.csv has changed since it was sent"):
        ingest(checkpoint=checkpoint)


def test_another_file_of_the_same_size_and_time_is_sent(ingest, servers, name, folder, tmp_path):
    for number in (1, 2):
        file = folder / f"{number}.csv"
        file.write_text(f"n\n{number}\n")
        os.utime(file, (0, 0))
        ingest(checkpoint=tmp_path / "checkpoint")
        file.unlink()
    assert column(servers, name, "n") == [1, 2]


def test_types_survive_from_file_to_topic_to_parquet(
    ingest, spark, servers, name, folder, tmp_path
):
    moment = datetime.datetime(2024, 4, 3, 10, 0, 0, 123456)
    row = {
        "price": Decimal("99999999999999.99"),
        "large": 2**63 - 1,
        "day": moment.date(),
        "local": moment,
        "utc": moment.replace(tzinfo=datetime.UTC),
        "raw": b"\xff",
        "nested": [{"at": moment, "price": Decimal("0.10")}],
    }
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), folder / "a.parquet")
    ingest()
    run_job(ExportJob(Topic.existing(servers, name), f"file://{tmp_path}/out"), spark)
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pylist() == [row]
    assert sorted(os.listdir(tmp_path)) == ["in", "out"]


def test_a_touched_file_is_compared_by_all_of_its_bytes(ingest, servers, name, folder, tmp_path):
    rows, state = [f"{number:06},{'x' * 99}\n" for number in range(2000)], tmp_path / "checkpoint"
    (folder / "1.csv").write_text("".join(["n,text\n", *rows]))
    ingest(checkpoint=state)
    os.utime(folder / "1.csv", (5, 5))
    (folder / "2.csv").write_text("n,text\n999999,y\n")
    assert ingest(checkpoint=state) == Counts(read=1, written=1)

    (folder / "1.csv").rename(folder / "moved.csv")
    with pytest.warns(UserWarning, match="moved.csv is left out"):
        assert ingest(checkpoint=state) == Counts()
    (folder / "elsewhere").mkdir()
    shutil.move(folder / "2.csv", folder / "elsewhere")
    os.utime(folder / "elsewhere/2.csv", (7, 7))
    with pytest.warns(UserWarning, match="2.csv is left out"):
        assert ingest(checkpoint=state) == Counts()
    rows[1000] = rows[1000].replace("x", "y")
    (folder / "moved.csv").write_text("".join(["n,text\n", *rows]))
    with pytest.raises(FloodmarkError, match=r"moved\.csv has changed since it was sent"):
        ingest(checkpoint=state)
    assert len(objects(servers, name)) == 2001


def test_a_new_file_with_the_bytes_of_a_sent_one_is_named(ingest, folder, tmp_path):
    (folder / "1.csv").write_text("n\n1\n")
    ingest(checkpoint=tmp_path / "checkpoint")
    for file, number in (("2.csv", 1), ("3.csv", 3), ("4.csv", 3)):
        (folder / file).write_text(f"n\n{number}\n")
    with pytest.warns(UserWarning) as said:
        assert ingest(checkpoint=tmp_path / "checkpoint") == Counts(read=3, written=3)
    assert [str(each.message).replace(f"{folder}/", "")[:34] for each in said] == [
        "2.csv has the same bytes as 1.csv,",
        "4.csv has the same bytes as 3.csv,",
    ]


def test_a_long_file_that_version_1_sampled_is_trusted_once_it_is_hashed_whole(
    spark, folder, tmp_path
):
    def sent():
        return SentFiles(spark, checkpoint, 1).unsent(list_files(spark, [str(folder)]))

    (file := folder / "1.csv").write_text("x" * 200_000)
    os.utime(file, (5, 5))
    checkpoint = Checkpoint(LocalLocation(str(tmp_path / "state")), "id")
    checkpoint.plan(0, {"files": [[f"file:{file}", 200_000, 5000, short_hash("x" * 128 * 1024)]]})
    os.utime(file, (6, 6))
    with pytest.raises(FloodmarkError, match="has changed since it was sent"):
        sent()
    for time in (5, 6):
        os.utime(file, (time, time))
        assert sent() == []


def test_a_checkpoint_keeps_what_files_settled_and_a_preview_writes_nothing(
    ingest, servers, name, folder, tmp_path, spark, capsys
):
    checkpoint = tmp_path / "checkpoint"
    (folder / "1.csv").write_text("item;sum\na;1.234,50\n")
    ingest(checkpoint=checkpoint)
    (folder / "2.csv").write_text("item;sum\nb;1.500\nshort\n")
    os.utime(folder / "1.csv", (5, 5))
    before = {file: file.read_bytes() for file in checkpoint.rglob("*") if file.is_file()}
    job = IngestJob(
        [str(folder)], Target.find(servers, name), FileOptions(), checkpoint=str(checkpoint)
    )
    print_preview(job.preview(spark, Progress()), as_json=False)
    assert capsys.readouterr().out.replace(f"{folder}/", "").splitlines() == [
        *("COLUMN  TYPE", "item    STRING", "sum     DOUBLE", ""),
        *("item     sum", "b     1500.0", ""),
        "2.csv: UTF-8, separated by ';', quoted by \", with the header in row 1.",
        "Column 'sum' has a decimal comma.",
        "2.csv, row 3: 1 field where the header (row 1) has 2: 'short'",
        "Files: 1. Rows to send: 1. Bad rows: 1; they stop a run without --rejects.",
        "Nothing was written.",
    ]
    assert {file: file.read_bytes() for file in checkpoint.rglob("*") if file.is_file()} == before

    ingest(checkpoint=checkpoint, rejects=tmp_path / "bad")
    assert column(servers, name, "sum") == [1234.5, 1500]


def test_a_delta_table_is_sent_once(ingest, folder, tmp_path):
    deltalake.write_deltalake(folder, pyarrow.table({"n": [1]}))
    assert [ingest(checkpoint=tmp_path / "checkpoint").written for _ in range(2)] == [1, 0]
    deltalake.write_deltalake(folder, pyarrow.table({"n": [2]}), mode="append")
    with pytest.raises(FloodmarkError, match=r"the Delta table .* has changed since it was sent"):
        ingest(checkpoint=tmp_path / "checkpoint")


def test_a_number_that_turns_out_to_be_a_code_reads_as_text(ingest, spark, servers, name, folder):
    for zips in (["90210"], ["02134", "90210"]):
        (folder / "a.csv").write_text("\n".join(["zip", *zips]))
        with warnings.catch_warnings(action="ignore"):
            ingest()
    rows = pipeline.read(spark, name, bootstrap_servers=servers).collect()
    assert sorted(row.zip for row in rows) == ["02134", "90210", "90210"]
