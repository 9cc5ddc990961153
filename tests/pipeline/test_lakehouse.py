"""Topics, queries and DataFrames into Delta and Iceberg tables."""

import random
import shutil
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import duckdb
import pyarrow
import pytest
from pyiceberg.catalog import load_catalog

from floodmark import FloodmarkError, pipeline
from floodmark.pipeline.checkpoint.store import Checkpoint
from floodmark.pipeline.lakehouse.iceberg_folder import FolderCatalog
from floodmark.pipeline.location import LocalLocation
from floodmark.pipeline.sinks.table import files, iceberg, maintenance
from floodmark.pipeline.sinks.table.files import TableFiles
from tests.support import lakehouse
from tests.support.commands import run, started
from tests.support.feeds import QUICKLY_COMPACTED, TABLE
from tests.support.pipeline import fail_once

# Each format's library is exercised in `make test`. What the two share is tested there on one.
both = pytest.mark.parametrize("format", lakehouse.FORMATS)
mostly_shared = pytest.mark.parametrize(
    "format", ["delta", pytest.param("iceberg", marks=pytest.mark.full)]
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def by_key(format, place):
    found = lakehouse.rows(format, place)
    assert len(found) == len({each["_key"] for each in found})
    return {
        row.pop("_key"): {name: row[name] for name in row if row[name] is not None} for row in found
    }


@both
def test_new_columns_and_wider_types_evolve_the_table(feeds, out, format):
    feeds.create("$in")
    options = {"format": format, "checkpoint": "state", "partition_by": ["shop"]}
    feeds.send("$in", {"shop": "a/b %20é", "n": 1, "at": {"x": 1}, "late": None})
    assert feeds.export("$in", **options).written == 1
    feeds.send("$in", {"shop": None, "n": 2, "at": {"x": 2, "y": "new"}, "more": [True]})
    before = lakehouse.data_files(format, out)
    feeds.export("$in", **options)
    assert before < lakehouse.data_files(format, out)
    assert lakehouse.column(format, out, "n") == [1, 2]
    feeds.send("$in", {"shop": "007", "n": 2.5, "late": 7})
    feeds.export("$in", **options)
    assert feeds.export("$in", **options).written == 0
    assert sorted(lakehouse.rows(format, out), key=lambda row: row["n"]) == [
        {"shop": "a/b %20é", "n": 1.0, "at": {"x": 1, "y": None}, "late": None, "more": None},
        {"shop": None, "n": 2.0, "at": {"x": 2, "y": "new"}, "late": None, "more": [True]},
        {"shop": "007", "n": 2.5, "at": None, "late": 7, "more": None},
    ]


@both
def test_every_type_keeps_its_value_and_files_can_be_skipped(spark, out, format):
    for n in (1, 2):
        table = spark.sql(
            f"""SELECT {n} AS n, 12345678901234567890.10 AS total, 1.50 AS fee,
            DATE'1500-01-02' AS day,
            TIMESTAMP'2026-01-02 12:00:00.123456' AS at, TIMESTAMP_NTZ'2026-01-02 03:00' AS local,
            X'00ff' AS raw, map('k', 0.1D) AS tags, 'é' AS `a b.c`, {n == 1} AS yes"""
        )
        assert pipeline.export(table, out, format=format) == 1
    assert lakehouse.rows(format, out)[0] == {
        "n": 1,
        "total": Decimal("12345678901234567890.10"),
        "fee": Decimal("1.50"),
        "day": date(1500, 1, 2),
        "at": datetime(2026, 1, 2, 12, 0, 0, 123456, UTC),
        "local": datetime(2026, 1, 2, 3),
        "raw": b"\0\xff",
        "tags": [("k", 0.1)],
        "a b.c": "é",
        "yes": True,
    }
    table = lakehouse.opened(format, out)
    if format == "delta":
        assert (
            len(list(table.to_pyarrow_dataset().get_fragments(pyarrow.compute.field("n") == 2)))
            == 1
        )
    else:
        assert len(table.scan("n = 2").plan_files()) == 1


@both
def test_an_upsert_rewrites_only_the_files_with_its_keys(feeds, out, format, monkeypatch):
    monkeypatch.setattr(files, "ROWS_IN_A_KEYED_FILE", 2)
    feeds.create("$in", TABLE, partitions=2)
    options = {"format": format, "checkpoint": "state", "partition_by": ["odd"]}
    feeds.send("$in", *((f"k{n}", {"n": n, "odd": bool(n % 2)}) for n in range(8)))
    feeds.export("$in", **options)
    before = lakehouse.data_files(format, out)
    changes = (
        ("k0", {"n": 5, "odd": True}),
        ("k0", {"n": 9, "odd": True}),
        ("k7", None),
        ("no", None),
    )
    feeds.send("$in", *changes)
    assert feeds.export("$in", **options).written == 4
    assert len(before - lakehouse.data_files(format, out)) == 2
    expected = {f"k{n}": {"n": n, "odd": bool(n % 2)} for n in range(1, 7)}
    assert by_key(format, out) == expected | {"k0": {"n": 9, "odd": True}}


@pytest.mark.full
@both
def test_a_deletion_arrives_though_its_tombstone_has_expired(feeds, out, format):
    feeds.create("$in", QUICKLY_COMPACTED | {"delete.retention.ms": "0"})
    feeds.send("$in", ("a", {"n": 1}), ("b", {"n": 2}))
    for folder, state in (("out", "state"), ("once", None)):
        feeds.export("$in", folder, format, checkpoint=state)
    feeds.send("$in", ("a", None))
    feeds.compact("$in", lambda records: "a" not in dict(records))
    for folder, state in (("out", "state"), ("once", None)):
        feeds.export("$in", folder, format, checkpoint=state)
        assert by_key(format, out.parent / folder) == {"b": {"n": 2}}


@both
def test_another_writers_commit_in_between_loses_and_doubles_nothing(
    spark, feeds, out, format, monkeypatch
):
    feeds.create("$in", TABLE)
    feeds.send("$in", ("a", {"n": 1}), ("b", {"n": 1}))
    feeds.export("$in", format=format, checkpoint="state")
    plan = Checkpoint.plan

    def meanwhile(*arguments):
        plan(*arguments)
        theirs = spark.sql("SELECT col1 AS id, 5L AS n FROM VALUES 'b', 'c'")
        pipeline.export(theirs, out, format=format, key="id")

    monkeypatch.setattr(Checkpoint, "plan", meanwhile)
    feeds.send("$in", ("a", {"n": 2}), ("c", {"n": 2}))
    feeds.export("$in", format=format, checkpoint="state")
    assert by_key(format, out) == {"a": {"n": 2}, "b": {"id": "b", "n": 5}, "c": {"n": 2}}


@mostly_shared
def test_a_second_copy_of_the_job_cannot_commit_its_batch_again(
    feeds, out, tmp_path, format, monkeypatch
):
    feeds.create("$in")
    feeds.send("$in", {"n": 1})
    feeds.export("$in", format=format, checkpoint="state")
    shutil.copytree(tmp_path / "state", tmp_path / "copy")
    feeds.send("$in", {"n": 2})
    plan = Checkpoint.plan

    def meanwhile(*arguments):
        plan(*arguments)
        monkeypatch.setattr(Checkpoint, "plan", plan)
        feeds.send("$in", {"n": 3})
        feeds.export("$in", format=format, checkpoint="copy")

    monkeypatch.setattr(Checkpoint, "plan", meanwhile)
    for _ in range(2):
        with pytest.raises(FloodmarkError, match="another copy of this job"):
            feeds.export("$in", format=format, checkpoint="state")
    with pytest.raises(FloodmarkError, match="holds rows from an earlier one"):
        feeds.export("$in", format=format, checkpoint="new")
    with pytest.raises(FloodmarkError, match="has rows already"):
        feeds.export("$in", format=format)
    assert lakehouse.column(format, out, "n") == [1, 2, 3]


@pytest.mark.full
@both
def test_a_long_job_merges_its_files_and_deletes_only_its_own(
    spark, feeds, out, format, monkeypatch
):
    monkeypatch.setattr(maintenance, "BATCHES_BETWEEN", 2)
    monkeypatch.setattr(maintenance, "FILES_TO_MERGE", 3)
    monkeypatch.setattr(iceberg, "MAX_SNAPSHOTS", 2)
    delete = maintenance.delete_unused_files

    def without_retention(store, version):
        version.retention_seconds = 0
        delete(store, version)

    monkeypatch.setattr(maintenance, "delete_unused_files", without_retention)
    feeds.create("$in")
    pipeline.export(spark.sql("SELECT -1L AS n"), out, format=format)
    theirs = {out / "in-flight.parquet", *out.rglob("*.parquet")}
    (out / "in-flight.parquet").touch()
    feeds.send("$in", {"n": 0})
    feeds.export("$in", format=format, checkpoint="state", new_job=True)
    before = set(out.rglob("*.parquet"))
    fail_once(monkeypatch, TableFiles, "write", FloodmarkError("killed"))
    feeds.send("$in", {"n": 1})
    with pytest.raises(FloodmarkError, match="killed"):
        feeds.export("$in", format=format, checkpoint="state")
    [stray] = set(out.rglob("*.parquet")) - before
    for n in range(2, 13):
        feeds.send("$in", {"n": n})
        feeds.export("$in", format=format, checkpoint="state")
    assert lakehouse.column(format, out, "n") == list(range(-1, 13))
    assert len(lakehouse.data_files(format, out)) <= 4
    assert theirs < (left := set(out.rglob("*.parquet"))) and stray not in left and len(left) <= 10
    if format == "iceberg":
        assert len(lakehouse.opened(format, out).snapshots()) <= 3


@pytest.mark.full
def test_a_catalogs_table_is_made_and_written(feeds, tmp_path, monkeypatch):
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", f"file://{tmp_path}/lake")
    feeds.create("$in", TABLE)
    command = ("export", feeds.named("$in"), "--catalog", "lake", "--table", "shop.orders")
    for n in (1, 2):
        feeds.send("$in", ("a", {"n": n}))
        status, _, errors = run(*command, "--checkpoint", tmp_path / "state")
        assert (status, errors) == (0, "")
    catalog = load_catalog("other", type="sql", uri=f"sqlite:///{tmp_path}/catalog")
    catalog.name = "lake"
    assert catalog.load_table("shop.orders").scan().to_arrow().to_pylist() == [
        {"n": 2, "_key": "a"}
    ]


@mostly_shared
def test_a_running_total_keeps_one_row_for_each_group(feeds, out, format):
    feeds.create("$in")
    query = "SELECT shop, sum(n) AS total FROM $in GROUP BY shop"
    for records in ([{"shop": "a", "n": 1}, {"shop": "b", "n": 2}], [{"shop": "a", "n": 4}]):
        feeds.send("$in", *records)
        feeds.to(query, format, checkpoint="state")
    assert by_key(format, out) == {"a": {"shop": "a", "total": 5}, "b": {"shop": "b", "total": 2}}
    with pytest.raises(FloodmarkError, match="Parquet files cannot be updated"):
        feeds.to(query, "parquet", "files", checkpoint="other")
    with pytest.raises(FloodmarkError, match="as HAVING and LIMIT do"):
        feeds.to(query + " HAVING total < 3", format, "few", checkpoint="other")


@pytest.mark.full
@both
def test_a_query_over_tables_deletes_the_rows_that_vanish(feeds, out, format):
    feeds.create("$in", TABLE)
    query = "SELECT shop, sum(decimal(n)) AS total FROM $in GROUP BY shop"
    for records in ([("1", {"shop": "a", "n": 1}), ("2", {"shop": "b", "n": 2})], [("1", None)]):
        feeds.send("$in", *records)
        feeds.to(query, format, checkpoint="state")
    assert by_key(format, out) == {"b": {"shop": "b", "total": Decimal(2)}}


@pytest.mark.full
def test_a_streaming_query_into_parquet_keeps_its_files_alike(feeds, out):
    feeds.create("$in")
    for n in (1, 2.5):
        feeds.send("$in", {"n": n})
        feeds.to("SELECT n * 2 AS twice FROM $in", "parquet", checkpoint="state")
    assert duckdb.sql(f"SELECT * FROM '{out}/*.parquet' ORDER BY 1").fetchall() == [(2,), (5,)]


@mostly_shared
def test_a_programs_stream_is_upserted_by_its_key(spark, feeds, out, tmp_path, format):
    feeds.create("$in")
    feeds.send("$in", *({"id": n % 2, "n": n, "gone": n == 3} for n in range(4)))
    stream = pipeline.read_stream(spark, feeds.named("$in"))
    options = {
        "key": "id",
        "deleted": "gone",
        "checkpoint": tmp_path / "state",
        "available_now": True,
    }
    pipeline.export_stream(stream, out, format=format, **options).awaitTermination()
    assert by_key(format, out) == {"0": {"id": 0, "n": 2}}


def test_a_run_without_a_checkpoint_is_not_repeated_by_one_with(feeds):
    feeds.create("$in")
    feeds.send("$in", {"n": 1})
    feeds.export("$in", format="delta")
    with pytest.raises(FloodmarkError, match="holds rows from an earlier one"):
        feeds.export("$in", format="delta", checkpoint="state")


def test_a_renamed_iceberg_columns_values_stay_with_it(spark, out):
    pipeline.export(spark.sql("SELECT 10 AS amount"), out, format="iceberg")
    with FolderCatalog(LocalLocation(str(out))).load_table("").update_schema() as update:
        update.rename_column("amount", "total")
    with pytest.raises(FloodmarkError, match="column amount, which another writer has renamed"):
        pipeline.export(spark.sql("SELECT 11 AS amount"), out, format="iceberg")
    pipeline.export(spark.sql("SELECT 12 AS total"), out, format="iceberg")
    assert sorted(lakehouse.arrow_table("iceberg", out)["total"].to_pylist()) == [10, 12]


def test_a_delta_file_that_cannot_be_removed_is_not_rewritten(spark, out):
    rows = spark.sql("SELECT 1 AS id, 'é' AS shop")
    pipeline.export(rows, out, format="delta", key="id", partition_by="shop")
    [file], [log] = out.glob("shop=*"), out.glob("_delta_log/*.json")
    file.rename(out / "shop=é")
    log.write_text(log.read_text().replace("%25C3%25A9", "é"))
    with pytest.raises(FloodmarkError, match="which deltalake cannot remove"):
        pipeline.export(rows, out, format="delta", key="id")


def test_a_wider_type_keeps_what_a_delta_table_declares(spark, out):
    schema = pyarrow.schema([pyarrow.field("n", pyarrow.int32(), False, {"comment": "Items"})])
    deltalake.write_deltalake(out, pyarrow.table({"n": [1]}, schema))
    pipeline.export(spark.sql("SELECT 5000000000 AS n"), out, format="delta")
    [field] = lakehouse.opened("delta", out).schema().fields
    assert (field.nullable, field.metadata) == (False, {"comment": "Items"})
    assert lakehouse.column("delta", out, "n") == [1, 5_000_000_000]


@both
def test_a_folder_with_other_things_is_refused(spark, out, format):
    [other] = set(lakehouse.FORMATS) - {format}
    pipeline.export(spark.range(1), out, format=other)
    with pytest.raises(FloodmarkError, match="is not empty"):
        pipeline.export(spark.range(1), out, format=format)


@both
def test_a_missing_library_is_named_with_its_extra(spark, out, format, monkeypatch):
    monkeypatch.setitem(sys.modules, {"delta": "deltalake", "iceberg": "pyiceberg"}[format], None)
    with pytest.raises(FloodmarkError, match=rf"pip install 'floodmark\[{format}\]'"):
        pipeline.export(spark.range(1), out, format=format)


@pytest.mark.full
@pytest.mark.timeout(900)
@pytest.mark.usefixtures("in_repository")
@both
def test_random_changes_and_kills_end_as_a_dictionary_does(feeds, out, tmp_path, format):
    chance, expected, kills = random.Random(19), {}, 0
    feeds.create("$in", TABLE, partitions=3)
    command = (
        "export",
        feeds.named("$in"),
        "--to",
        out,
        "--format",
        format,
        "--checkpoint",
        tmp_path / "state",
    )
    for day in range(24):
        changes = []
        for _ in range(40):
            value = {"n": chance.randrange(100) + (day > 12) / 2, f"since{day // 5}": str(day)}
            changes.append((f"k{chance.randrange(60)}", value if chance.random() < 0.8 else None))
        feeds.send("$in", *changes)
        expected |= dict(changes)
        dying = (sys.executable, "-m", "tests.support.dying", str(chance.randrange(1, 20)))
        with started(*command, program=dying) as process:
            _, errors = process.communicate()
        assert process.returncode <= 0, errors
        kills += process.returncode < 0
        by_key(format, out)
    assert run(*command)[0] == 0 and kills > 5
    assert by_key(format, out) == {key: value for key, value in expected.items() if value}


def test_a_bad_value_stops_an_upsert_only_until_it_is_corrected(feeds, out):
    feeds.create("$in", TABLE)
    options = {"format": "delta", "checkpoint": "state", "types": "n INT"}
    feeds.send("$in", ("a", {"n": 1}), ("a", {"n": "oops"}))
    with pytest.raises(FloodmarkError, match="offset 1"):
        feeds.export("$in", **options)
    feeds.send("$in", ("a", {"n": 2}))
    feeds.export("$in", **options)
    assert by_key("delta", out) == {"a": {"n": 2}}
