"""Reads and writes Avro through the library, and by hand with Spark's functions, by turns."""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, functions
from pyspark.sql.avro.functions import from_avro, to_avro

from benchmarks.pipeline.sinks import TUNED
from floodmark import pipeline
from floodmark.admin.admin_client import Admin
from floodmark.registry.client import RegistryClient
from floodmark.registry.writers import latest_schema

WARM_UP_ROUNDS = 2
TUNED_READING = {"kafka.max.poll.records": "10000", "kafka.fetch.max.wait.ms": "20"}


def main(servers: str, scratch: str, source: str, rounds: str) -> None:
    spark = pipeline.session()
    flights = spark.read.csv(source, header=True, inferSchema=True, nullValue="NA")
    flights = flights.coalesce(spark.sparkContext.defaultParallelism).cache()
    rows = pipeline.write(
        flights, "flights", key="flight", value_format="avro", bootstrap_servers=servers
    )
    with Admin(servers) as admin:
        admin.create_topic("copies", 6)
        schema = latest_schema(RegistryClient(admin), "flights-value")
    assert schema is not None
    kafka = {"kafka.bootstrap.servers": servers}

    def read_by_hand(options: dict[str, str]) -> None:
        reader = spark.read.format("kafka").options(subscribe="flights", **kafka, **options)
        records = reader.option("kafka.isolation.level", "read_committed").load()
        row = from_avro(functions.expr("substring(value, 6)"), schema.source.text)
        _compute(records.select(row.alias("row")).select("row.*"))

    def write_by_hand() -> None:
        payload = to_avro(functions.struct("*"), schema.source.text)
        value = functions.concat(functions.lit(schema.frame), payload).alias("value")
        records = flights.select(functions.expr("string(flight) AS key"), value)
        records.write.format("kafka").options(topic="copies", **kafka, **TUNED).save()

    def write() -> None:
        pipeline.write(
            flights, "copies", key="flight", value_format="avro", bootstrap_servers=servers
        )

    groups: list[dict[str, Callable[[], None]]] = [
        {
            "stock read": lambda: read_by_hand({}),
            "tuned read": lambda: read_by_hand(TUNED_READING),
            "ours read": lambda: _compute(
                pipeline.read(spark, "flights", bootstrap_servers=servers)
            ),
        },
        {"stock write": write_by_hand, "ours write": write},
    ]
    rates: dict[str, list[float]] = defaultdict(list)
    for group in groups:
        for number in range(WARM_UP_ROUNDS + int(rounds)):
            for name in sorted(group, reverse=bool(number % 2)):
                started = time.monotonic()
                group[name]()
                if number >= WARM_UP_ROUNDS:
                    rates[name].append(rows / (time.monotonic() - started))
    Path(scratch, "result.json").write_text(json.dumps(rates))


def _compute(table: DataFrame) -> None:
    table.write.format("noop").mode("append").save()


if __name__ == "__main__":
    main(*sys.argv[1:])
