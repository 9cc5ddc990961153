"""Writes the same cached rows through our sink and through Spark's, by turns."""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path

from pyspark.sql import DataFrame, functions

from floodmark import pipeline
from floodmark.pipeline.batch import Batch
from floodmark.pipeline.checkpoint.loop import Job
from floodmark.pipeline.formats.json.values import encode_row
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.topic.sink import TopicSink
from floodmark.pipeline.sinks.topic.target import Target

TUNED = {
    "kafka.acks": "all",
    "kafka.enable.idempotence": "true",
    "kafka.compression.type": "lz4",
    "kafka.linger.ms": "50",
    "kafka.batch.size": str(512 * 1024),
}
WARM_UP_ROUNDS = 3


def main(servers: str, scratch: str, source: str, rounds: str, forms: str) -> None:
    spark = pipeline.session()
    flights = spark.read.csv(source, header=True, inferSchema=True, nullValue="NA")
    flights = flights.coalesce(spark.sparkContext.defaultParallelism).cache()
    key = functions.col("flight").cast("string").alias("key")
    rows, target = flights.count(), Target.find(servers, "flights")

    def at_least_once(records: DataFrame) -> None:
        options = {"kafka.bootstrap.servers": servers, "topic": target.name, **TUNED}
        records.write.format("kafka").options(**options).save()

    def exactly_once(records: DataFrame) -> None:
        job = Job(TopicSink(target), Progress(), {})
        job.run_once(Batch(records, flights.schema, expected_rows=rows))

    sinks = [("stock", at_least_once), ("ours", exactly_once)]
    records = flights.select(key, encode_row(flights).alias("value"))
    rates: dict[str, list[float]] = defaultdict(list)
    for form in forms.split(","):
        if form == "bytes":
            records.cache().count()
        for number in range(WARM_UP_ROUNDS + int(rounds)):
            for name, write in reversed(sinks) if number % 2 else sinks:
                started = time.monotonic()
                write(records.select("*"))
                if number >= WARM_UP_ROUNDS:
                    rates[f"{name} {form}"].append(rows / (time.monotonic() - started))
    Path(scratch, "result.json").write_text(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])
