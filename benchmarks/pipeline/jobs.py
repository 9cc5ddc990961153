"""The flights job: a CSV file into a topic, and a streaming total by carrier into Parquet."""

import json
import os
import sys
from pathlib import Path

import pyarrow.parquet
import pyspark
from pyspark.sql import DataFrame, SparkSession, functions

from floodmark import pipeline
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
    flights = spark.read.csv(source, header=True, inferSchema=True, nullValue="NA")
    records = flights.selectExpr("string(flight) AS key", "to_json(struct(*)) AS value")
    records.write.format("kafka").options(**cluster, topic=TOPIC).save()
    reader = spark.readStream.format("kafka")
    stream = reader.options(**cluster, subscribe=TOPIC, startingOffsets="earliest").load()
    row = functions.from_json(functions.col("value").cast("string"), flights.schema)
    return stream.select(row.alias("row")).select("row.*")


def total_by_carrier(flights: DataFrame, scratch: Path) -> int:
    def save(table: DataFrame, batch: int) -> None:
        table.write.parquet(str(scratch / "totals"), mode="overwrite")

    totals = flights.groupBy("carrier").agg(
        functions.count("*").alias("flights"), functions.avg("arr_delay").alias("delay")
    )
    writer = totals.writeStream.outputMode("complete").foreachBatch(save).trigger(availableNow=True)
    writer.start(checkpointLocation=str(scratch / "checkpoint")).awaitTermination()
    return sum(pyarrow.parquet.read_table(scratch / "totals")["flights"].to_pylist())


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
    else:
        flights = {"ours": ours, "stock": stock}[contender](servers, scratch, source)
        result = {"flights": total_by_carrier(flights, scratch), **memory(flights.sparkSession)}
    (scratch / "result.json").write_text(json.dumps({name: [result[name]] for name in result}))


if __name__ == "__main__":
    main(*sys.argv[1:])
