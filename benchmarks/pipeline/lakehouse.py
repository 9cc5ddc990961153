"""Exports one topic in each format by turns, and upserts one batch into tables of two sizes."""

import json
import shutil
import sys
import time
from collections import defaultdict
from pathlib import Path

from pyspark.sql import SparkSession

from floodmark import pipeline
from floodmark.pipeline.jobs.export import ExportJob
from floodmark.pipeline.output_formats import OutputFormat
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.topic import Topic

WARM_UP_ROUNDS = 1
KEYS, GROWTH, CHANGES = 500_000, 10, 1000
Samples = dict[str, list[float]]


def main(servers: str, scratch: str, source: str, rounds: str) -> None:
    spark, turns = pipeline.session(), WARM_UP_ROUNDS + int(rounds)
    flights = spark.read.csv(source, header=True, inferSchema=True, nullValue="NA")
    pipeline.write(flights, "flights", key="flight", bootstrap_servers=servers)
    samples = _appends(spark, Topic.existing(servers, "flights"), Path(scratch, "append"), turns)
    samples |= _upserts(spark, Path(scratch), turns)
    result = {name: each[WARM_UP_ROUNDS:] for name, each in samples.items()}
    Path(scratch, "result.json").write_text(json.dumps(result))


def _appends(spark: SparkSession, topic: Topic, folder: Path, turns: int) -> Samples:
    rates: Samples = defaultdict(list)
    for number in range(turns):
        for format in sorted(OutputFormat, reverse=bool(number % 2)):
            job = ExportJob(topic, str(folder / "out"), format, checkpoint=str(folder / "state"))
            started = time.monotonic()
            job.run(spark, progress := Progress())
            rates[f"append {format}"].append(progress.counts.written / (time.monotonic() - started))
            shutil.rmtree(folder)
    return rates


def _upserts(spark: SparkSession, folder: Path, turns: int) -> Samples:
    def upsert(format: str, copies: int, ids: range) -> float:
        rows = spark.range(ids.start, ids.stop, ids.step).selectExpr(
            "format_string('%08d', id) AS id", "rand() AS balance", "uuid() AS note"
        )
        started = time.monotonic()
        pipeline.export(rows, folder / f"{format}-{copies}", format=format, key="id")
        return time.monotonic() - started

    seconds: Samples = defaultdict(list)
    for format in (OutputFormat.DELTA, OutputFormat.ICEBERG):
        for copies in (1, GROWTH):
            upsert(format, copies, range(copies * KEYS))
        for spread in ("recent", "scattered"):
            for copies in (1, GROWTH) * turns:
                keys = copies * KEYS
                ids = (
                    range(keys - CHANGES, keys)
                    if spread == "recent"
                    else range(0, keys, keys // CHANGES)
                )
                seconds[f"{spread} {format} {copies}"].append(upsert(format, copies, ids))
    return seconds


if __name__ == "__main__":
    main(*sys.argv[1:])
