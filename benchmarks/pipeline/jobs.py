"""The flights job: a CSV file into a topic, and a streaming total by carrier into Parquet."""

import json
import os
import sys
import time
from pathlib import Path

import pyarrow.parquet
import pyspark
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark import pipeline
from floodmark.admin.admin_client import Admin
from floodmark.pipeline.jobs.ingest import IngestJob
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.sinks.topic.target import Target
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.spark.java import find_java

TOPIC = "flights"


def ours(servers: str, scratch: Path, source: str) -> DataFrame:
    spark = pipeline.session()
    job = IngestJob([source], Target.find(servers, TOPIC), FileOptions(), ["flight"])
    job.run(spark, Progress())
    return pipeline.read_stream(spark, TOPIC, bootstrap_servers=servers)


def stock_session(scratch: Path) -> SparkSession:
    os.environ |= {"JAVA_HOME": str(find_java().parent.parent), "SPARK_LOCAL_IP": "127.0.0.1"}
    connector = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"
    settings = {"spark.jars.packages": connector, "spark.sql.warehouse.dir": str(scratch)}
    return SparkSession.builder.config(map=dict(settings)).getOrCreate()


def stock(servers: str, scratch: Path, source: str) -> DataFrame:
    """Only what the right answer needs is set."""
    spark, cluster = stock_session(scratch), {"kafka.bootstrap.servers": servers}
    schema = _stock_write(spark, servers, source, TOPIC)
    reader = spark.readStream.format("kafka")
    stream = reader.options(**cluster, subscribe=TOPIC, startingOffsets="earliest").load()
    return _stock_rows(stream, schema)


def total_by_carrier(flights: DataFrame, scratch: Path) -> int:
    def save(table: DataFrame, batch: int) -> None:
        table.write.parquet(str(scratch / "totals"), mode="overwrite")

    totals = _totals(flights)
    writer = totals.writeStream.outputMode("complete").foreachBatch(save).trigger(availableNow=True)
    writer.start(checkpointLocation=str(scratch / "checkpoint")).awaitTermination()
    return _flights_in(scratch / "totals")


def stock_warm(servers: str, scratch: Path, source: str) -> dict[str, float]:
    """Do the warm job's work, a batch query, three times in one session, and time the last."""
    spark, cluster = stock_session(scratch), {"kafka.bootstrap.servers": servers}
    for topic in ("first", "second", TOPIC):
        with Admin(servers) as admin:
            admin.create_topic(topic, 6, exist_ok=True)
        started, schema = time.monotonic(), _stock_write(spark, servers, source, topic)
        records = spark.read.format("kafka").options(**cluster, subscribe=topic).load()
        _totals(_stock_rows(records, schema)).write.parquet(str(scratch / topic))
    return {"seconds": time.monotonic() - started, "flights": _flights_in(scratch / TOPIC)}


def _stock_write(spark: SparkSession, servers: str, source: str, topic: str) -> StructType:
    flights = spark.read.csv(source, header=True, inferSchema=True, nullValue="NA")
    records = flights.selectExpr("string(flight) AS key", "to_json(struct(*)) AS value")
    options = {"kafka.bootstrap.servers": servers, "topic": topic}
    records.write.format("kafka").options(**options).save()
    return flights.schema


def _stock_rows(records: DataFrame, schema: StructType) -> DataFrame:
    row = functions.from_json(functions.col("value").cast("string"), schema)
    return records.select(row.alias("row")).select("row.*")


def _totals(flights: DataFrame) -> DataFrame:
    return flights.groupBy("carrier").agg(
        functions.count("*").alias("flights"), functions.avg("arr_delay").alias("delay")
    )


def _flights_in(folder: Path) -> int:
    return sum(pyarrow.parquet.read_table(folder)["flights"].to_pylist())


def memory(spark: SparkSession) -> dict[str, float]:
    def peak(process: object) -> float:
        status = Path(f"/proc/{process}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    java = spark._jvm.java.lang  # type: ignore[union-attr]
    runtime = java.Runtime.getRuntime()
    runtime.gc()
    heap = (runtime.totalMemory() - runtime.freeMemory()) / 1e6
    return {"python": peak("self"), "jvm": peak(java.ProcessHandle.current().pid()), "heap": heap}


def main(servers: str, folder: str, contender: str, source: str = "") -> None:
    scratch, result = Path(folder), {}
    if contender == "resolve":
        # The connector's first download is no part of the job.
        stock_session(scratch)
    elif contender == "stock-warm":
        result = stock_warm(servers, scratch, source)
    else:
        flights = {"ours": ours, "stock": stock}[contender](servers, scratch, source)
        result = {"flights": total_by_carrier(flights, scratch), **memory(flights.sparkSession)}
    (scratch / "result.json").write_text(json.dumps({name: [result[name]] for name in result}))


if __name__ == "__main__":
    main(*sys.argv[1:])
