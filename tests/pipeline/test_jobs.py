"""Ingest and export on a real cluster, checked by a Kafka client and by pyarrow."""

import datetime
import json
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from pyspark.sql import SparkSession

from floodmark import Cluster
from floodmark.admin.client import Admin
from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.export_job import ExportJob, ExportResult
from floodmark.pipeline.ingest_job import IngestJob
from floodmark.pipeline.output_folder import staged_folder
from floodmark.pipeline.progress import Progress


def produce(cluster: Cluster, topic: str, values: Sequence[bytes | None]) -> None:
    producer = Producer({"bootstrap.servers": cluster.bootstrap_servers})
    for value in values:
        producer.produce(topic, value, partition=0)
    assert producer.flush(30) == 0


def export(
    spark: SparkSession, cluster: Cluster, topic: str, to: Path, schema: str | None = None
) -> ExportResult:
    job = ExportJob.plan(cluster.bootstrap_servers, topic, schema=schema)
    with staged_folder(str(to)) as folder:
        return job.run(spark, folder, Progress())


def test_ingest_gives_kafka_clients_keyed_json(
    spark: SparkSession, cluster: Cluster, tmp_path: Path
) -> None:
    (tmp_path / "a.csv").write_text("user,n\n" + "".join(f"u{n % 10},{n}\n" for n in range(100)))
    servers = cluster.bootstrap_servers
    job = IngestJob.plan([str(tmp_path)], servers, "keyed", key="user", partitions=3)
    assert job.run(spark, Progress()).rows == 100

    consumer = Consumer(
        {"bootstrap.servers": servers, "group.id": "-", "enable.auto.commit": False}
    )
    try:
        consumer.assign([TopicPartition("keyed", partition, 0) for partition in range(3)])
        messages = consumer.consume(100, timeout=30)
    finally:
        consumer.close()
    rows = [(message.key(), json.loads(message.value())) for message in messages]
    assert sorted(rows, key=lambda row: row[1]["n"]) == [
        (f"u{n % 10}".encode(), {"user": f"u{n % 10}", "n": n}) for n in range(100)
    ]
    placements = {(message.key(), message.partition()) for message in messages}
    assert len(placements) == 10
    assert {partition for _, partition in placements} == {0, 1, 2}

    with pytest.raises(UsageError, match="partition count is 3, not 4"):
        IngestJob.plan([str(tmp_path)], servers, "keyed", partitions=4)


def test_one_bad_row_stops_ingest_before_the_topic_exists(
    spark: SparkSession, cluster: Cluster, tmp_path: Path
) -> None:
    (tmp_path / "a.csv").write_text("a,b\n1,2\n")
    (tmp_path / "b.csv").write_text("a,b\n1,2\n3\n")
    job = IngestJob.plan([str(tmp_path)], cluster.bootstrap_servers, "untouched")
    with pytest.raises(FloodmarkError, match=r"b\.csv: "):
        job.run(spark, Progress())
    with Admin(cluster.bootstrap_servers) as admin:
        assert admin.describe_topic("untouched") is None


def test_a_row_that_the_producer_refuses_fails_the_ingest(
    spark: SparkSession, cluster: Cluster, tmp_path: Path
) -> None:
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "x" * 2_000_000}))
    job = IngestJob.plan([str(tmp_path)], cluster.bootstrap_servers, "large")
    with pytest.raises(FloodmarkError, match=r"cannot write to topic large: .* larger than"):
        job.run(spark, Progress())


def test_export_keeps_every_field_and_every_digit(
    spark: SparkSession, cluster: Cluster, tmp_path: Path
) -> None:
    cluster.create_topic("mixed", partitions=2)
    first = b'{"z": 9007199254740993, "a.b": "00501", "Z": 0.30000000000000004, "money": 1.5}'
    second = b'{"z": null, "money": 99999999999999.99, "late": {"tags": ["x"]}}'
    produce(cluster, "mixed", [first, None, second])

    folder = tmp_path / "new" / "odd [1]* %20"
    assert export(spark, cluster, "mixed", folder) == ExportResult(rows=2, tombstones=1)
    table = pyarrow.parquet.read_table(folder)
    assert list(table.to_pydict().items()) == [
        ("z", [9007199254740993, None]),
        ("a.b", ["00501", None]),
        ("Z", [0.1 + 0.2, None]),
        ("money", ["1.5", "99999999999999.99"]),
        ("late", [None, {"tags": ["x"]}]),
    ]


def test_a_schema_restores_the_types_of_a_parquet_file(
    spark: SparkSession, cluster: Cluster, tmp_path: Path
) -> None:
    moment = datetime.datetime(2024, 4, 3, 10, 0, 0, 123456)
    row = {
        "price": Decimal("99999999999999.99"),
        "day": moment.date(),
        "local": moment,
        "utc": moment.replace(tzinfo=datetime.UTC),
        "raw": b"\xff",
    }
    source = tmp_path / "a.parquet"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([row]), source)
    IngestJob.plan([str(source)], cluster.bootstrap_servers, "typed").run(spark, Progress())

    schema = "price DECIMAL(16,2), day DATE, local TIMESTAMP_NTZ, utc TIMESTAMP, raw BINARY"
    export(spark, cluster, "typed", tmp_path / "out", schema)
    assert pyarrow.parquet.read_table(tmp_path / "out").to_pylist() == [row]


def test_a_bad_record_stops_export_and_leaves_no_folder(
    spark: SparkSession, cluster: Cluster, tmp_path: Path
) -> None:
    cluster.create_topic("broken")
    produce(cluster, "broken", [b'{"a": 1}', b"plain\ntext"])
    with pytest.raises(FloodmarkError, match=r"^partition 0, offset 1: .*'plain\\ntext'$"):
        export(spark, cluster, "broken", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_empty_topic_needs_a_schema(
    spark: SparkSession, cluster: Cluster, tmp_path: Path
) -> None:
    cluster.create_topic("empty")
    with pytest.raises(FloodmarkError, match="holds no rows"):
        export(spark, cluster, "empty", tmp_path)
    assert export(spark, cluster, "empty", tmp_path, "a INT").rows == 0
    assert pyarrow.parquet.read_table(tmp_path).to_pydict() == {"a": []}
