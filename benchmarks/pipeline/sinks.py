"""Writes the same cached rows through our sink and through Spark's, by turns."""

import json
import sys
import time
from pathlib import Path

from pyspark.sql import functions

from floodmark import pipeline
from floodmark.pipeline.json_values import encode_row
from floodmark.pipeline.sink.topic_sink import TopicSink
from floodmark.pipeline.topic import Topic

TUNED = {
    "kafka.acks": "all",
    "kafka.enable.idempotence": "true",
    "kafka.compression.type": "lz4",
    "kafka.linger.ms": "50",
    "kafka.batch.size": str(512 * 1024),
}
WARM_UP_ROUNDS = 2


def main(servers: str, scratch: str, source: str, rounds: str) -> None:
    # With the optimising compiler on, as on a cluster. Spark's sink gains more from it than ours.
    spark = pipeline.session(conf={"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=4"})
    flights = spark.read.csv(source, header=True, inferSchema=True, nullValue="NA")
    key = functions.col("flight").cast("string").alias("key")
    records = flights.select(key, encode_row(flights).alias("value"))
    records = records.coalesce(spark.sparkContext.defaultParallelism).cache()
    rows, topic = records.count(), Topic.existing(servers, "flights")

    def at_least_once() -> None:
        options = {"kafka.bootstrap.servers": servers, "topic": topic.name, **TUNED}
        records.write.format("kafka").options(**options).save()

    def exactly_once() -> None:
        with TopicSink.once(topic) as sink:
            sink.write(records, flights.schema, expected_rows=rows)

    sinks = [("at least once", at_least_once), ("exactly once", exactly_once)]
    rates: dict[str, list[float]] = {name: [] for name, _ in sinks}
    for number in range(WARM_UP_ROUNDS + int(rounds)):
        for name, write in reversed(sinks) if number % 2 else sinks:
            started = time.monotonic()
            write()
            if number >= WARM_UP_ROUNDS:
                rates[name].append(rows / (time.monotonic() - started))
    Path(scratch, "result.json").write_text(json.dumps(rates))


if __name__ == "__main__":
    main(*sys.argv[1:])
