"""A table's folder is never read as loose files."""

import json
import shutil

import deltalake
import pyarrow
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from floodmark.errors import FloodmarkError
from floodmark.pipeline.sources.files.listing import check_local, list_files
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.records import read_records
from tests.support.files import objects, parquet


def rows_at(spark, path):
    check_local([str(path)])
    return objects(read_records(spark, list_files(spark, [str(path)]), FileOptions()))


def test_a_delta_table_gives_its_current_rows(spark, tmp_path):
    folder = tmp_path / "in" / "my balances"
    for balance in (1, 2):
        rows = pyarrow.table(
            {"id": [1, 2, 3], "balance": [balance] * 3, "year": [2024, 2024, 2025]}
        )
        deltalake.write_deltalake(folder, rows, mode="overwrite", partition_by=["year"])
    deltalake.DeltaTable(folder).delete("id = 2")
    assert sorted(rows_at(spark, folder.parent), key=lambda row: row["id"]) == [
        {"id": 1, "balance": 2, "year": 2024},
        {"id": 3, "balance": 2, "year": 2025},
    ]
    for part in ("year=2024", "*/*.parquet"):
        with pytest.raises(
            FloodmarkError, match=r"part of a Delta table.* name the table, .*my balances$"
        ):
            rows_at(spark, folder / part)


def test_a_hudi_table_is_refused(read):
    with pytest.raises(FloodmarkError, match="Hudi table, which cannot be read"):
        read({".hoodie/x": "{}", "data/a.parquet": parquet(a=[1])})


def test_an_iceberg_table_gives_its_current_rows(spark, tmp_path):
    catalog = SqlCatalog(
        "test", uri=f"sqlite:///{tmp_path}/catalog", warehouse=f"file://{tmp_path}"
    )
    catalog.create_namespace("shop")
    rows = pyarrow.table({"id": [1, 2, 3]})
    table = catalog.create_table("shop.orders", rows.schema)
    table.append(rows)
    table.delete("id = 2")
    with table.update_schema() as update:
        update.rename_column("id", "number")
    assert rows_at(spark, table.location()) == [{"number": 1}, {"number": 3}]
    with pytest.raises(FloodmarkError, match="is part of an Iceberg table"):
        list_files(spark, [f"{table.location()}/data"])


def test_a_streams_output_gives_what_it_committed(spark, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"n": 1}))
    output = tmp_path / "my output"
    writer = (
        spark.readStream.schema("n INT")
        .json(f"{tmp_path}/*.json")
        .writeStream.trigger(availableNow=True)
    )
    writer.start(
        str(output), "parquet", checkpointLocation=str(tmp_path / "state")
    ).awaitTermination()
    (output / "part-of-a-failed-task.parquet").write_bytes(parquet(n=[1]))
    assert rows_at(spark, output) == [{"n": 1}]
    assert rows_at(spark, shutil.copytree(output, tmp_path / "copy")) == [{"n": 1}]
