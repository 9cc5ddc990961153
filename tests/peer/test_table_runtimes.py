"""Delta's and Iceberg's own Spark runtimes read our tables, and we go on after their writes."""

import json
import os
import subprocess
import sys

import pytest

from floodmark.pipeline.spark.jars import cache_folder, resolve
from tests.support import lakehouse
from tests.support.commands import run
from tests.support.java import jdk

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]

PYSPARK = "4.1.4"
RUNTIMES = {
    "delta": ("io.delta:delta-spark_4.1_2.13:4.4.1", "io.delta.sql.DeltaSparkSessionExtension"),
    "iceberg": (
        "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
        "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    ),
}
PROGRAM = """
import json, sys
from pyspark.sql import SparkSession
settings, *queries = map(json.loads, sys.argv[1:])
spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
results = [spark.sql(each).toJSON().collect() for each in queries]
print(json.dumps([list(map(json.loads, each)) for each in results]))
"""


@pytest.fixture(scope="module")
def older_pyspark():
    """The runtimes trail Spark."""
    if not (folder := cache_folder().parent / f"site-{PYSPARK}").exists():
        install = ("-m", "pip", "install", "--quiet", "--target", folder, f"pyspark=={PYSPARK}")
        subprocess.run([sys.executable, *install], check=True)
    return {"PYTHONPATH": str(folder), "SPARK_HOME": str(folder / "pyspark")}


def in_runtime(format, environment, folder, *queries):
    coordinate, extension = RUNTIMES[format]
    settings = {
        "spark.jars": ",".join(map(str, resolve([coordinate]))),
        "spark.sql.extensions": extension,
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
    }
    if format == "delta":
        settings["spark.sql.catalog.spark_catalog"] = (
            "org.apache.spark.sql.delta.catalog.DeltaCatalog"
        )
    else:
        own = {
            "": "org.apache.iceberg.spark.SparkCatalog",
            ".type": "hadoop",
            ".warehouse": str(folder),
        }
        settings |= {f"spark.sql.catalog.lake{name}": value for name, value in own.items()}
    table = f"delta.`{folder}/out`" if format == "delta" else "lake.out"
    arguments = map(json.dumps, [settings, *(each.replace("$", table) for each in queries)])
    variables = os.environ | environment | {"JAVA_HOME": str(jdk().resolve().parents[1])}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, *arguments],
        cwd=folder,
        env=variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("format", lakehouse.FORMATS)
def test_they_read_and_write_between_our_commits(rig, older_pyspark, tmp_path, format):
    def upsert(rows):
        query = f"""SELECT *, TIMESTAMP'2026-01-02 12:00:00.123456' AS at,
            TIMESTAMP_NTZ'2026-01-02 03:00' AS local FROM {rows}"""
        table = (
            "--to",
            tmp_path / "out",
            "--format",
            format,
            "--partition-by",
            "shop",
            "--key",
            "id",
        )
        status, _, errors = run("sql", query, *table, "-b", rig.bootstrap_servers)
        assert (status, errors) == (0, "")

    upsert(
        "VALUES (1, 'a b/%', 1.50, 1), (2, NULL, 2.50, 2), (3, 'c', 9.99, 3) AS t(id, shop, total, "
        "n)"
    )
    upsert("VALUES (3, 'c', 3.50, 3L, struct(array('x') AS tags)) AS t(id, shop, total, n, lines)")
    upsert("VALUES (4, 'c', 4.50, 4L, 'late') AS t(id, shop, total, n, note)")
    everything, skipping, *_ = in_runtime(
        *(format, older_pyspark, tmp_path),
        "SELECT * EXCEPT (_key) FROM $ ORDER BY id",
        "SELECT id FROM $ WHERE total = 3.50 AND at >= '2026-01-02 12:00:00.123456' AND shop = 'c'",
        "UPDATE $ SET n = 10 WHERE id = 1",
        "DELETE FROM $ WHERE id = 2",
    )
    times = {"at": "2026-01-02T12:00:00.123Z", "local": "2026-01-02T03:00:00.000"}
    assert everything == [
        {"id": 1, "shop": "a b/%", "total": 1.5, "n": 1} | times,
        {"id": 2, "total": 2.5, "n": 2} | times,
        {"id": 3, "shop": "c", "total": 3.5, "n": 3, "lines": {"tags": ["x"]}} | times,
        {"id": 4, "shop": "c", "total": 4.5, "n": 4, "note": "late"} | times,
    ]
    assert skipping == [{"id": 3}]
    upsert("VALUES (1, 'a b/%', 0.01, 11L) AS t(id, shop, total, n)")
    assert lakehouse.column(format, tmp_path / "out", "n") == [3, 4, 11]
