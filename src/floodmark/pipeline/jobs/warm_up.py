"""Has the shared JVM load what each kind of command needs, while the first command runs.

Otherwise the first `sql` after an `ingest` would still wait seconds for classes. It contacts no
broker, and writes only to the JVM's own temporary folder.
"""

import threading
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from pyspark.sql import Observation, SparkSession, functions
from pyspark.sql.types import StructType

from floodmark.errors import FloodmarkError
from floodmark.pipeline.formats.json.format import JSON
from floodmark.pipeline.schema.types import as_inferred
from floodmark.pipeline.sinks.topic.columns import for_packing
from floodmark.pipeline.sinks.topic.packing import PACKED, Packer
from floodmark.pipeline.sources.files.listing import list_files
from floodmark.pipeline.sources.files.options import FileOptions
from floodmark.pipeline.sources.files.records import read_records
from floodmark.pipeline.spark.errors import SPARK_ERRORS
from floodmark.pipeline.spark.jars import connector_jars
from floodmark.pipeline.spark.jvm import java_class
from floodmark.pipeline.spark.launch import Launch
from floodmark.pipeline.spark.plans import materialized
from floodmark.pipeline.spark.shipping import map_in_arrow

_MAX_BYTES = 1024 * 1024
_KAFKA_CLASSES = (
    "org/apache/spark/sql/kafka010/",
    "org/apache/kafka/common/requests/",
    "org/apache/kafka/common/record/",
)


def warm_up(launch: Launch) -> None:
    """The first command does one of these halves itself, so neither may wait for the other."""

    def run(*steps: Callable[[SparkSession], None]) -> None:
        # The server may end meanwhile.
        with suppress(FloodmarkError, OSError, *SPARK_ERRORS):
            spark = launch.spark.newSession()
            for step in steps:
                step(spark)

    reading = _load_kafka_client, partial(_run_queries, folder=str(launch.scratch / "warm-up"))
    writing = (partial(_read_a_file, file=launch.scratch / "warm-up.csv"),)
    for steps in (reading, writing):
        threading.Thread(target=run, args=steps, daemon=True).start()


def _load_kafka_client(spark: SparkSession) -> None:
    # Neither of these connects before it is used.
    servers = {"bootstrap.servers": "127.0.0.1:1"}
    deserializer = java_class(
        spark, "org.apache.kafka.common.serialization.ByteArrayDeserializer"
    )()
    consumers = java_class(spark, "org.apache.kafka.clients.consumer.KafkaConsumer")
    consumers(servers, deserializer, deserializer).close()
    load = java_class(spark, "java.lang.Class").forName
    for jar in connector_jars():
        with zipfile.ZipFile(jar) as archive:
            names = archive.namelist()
        for name in names:
            if name.startswith(_KAFKA_CLASSES) and name.endswith(".class"):
                with suppress(*SPARK_ERRORS):
                    load(name.removesuffix(".class").replace("/", "."))


def _run_queries(spark: SparkSession, folder: str) -> None:
    value = "binary(to_json(named_struct('n', id, 's', string(id)))) AS value"
    records = spark.range(0, 2, 1, 1).selectExpr(value)
    schema = as_inferred(StructType().add("n", "long").add("s", "string"))
    JSON.all_fit(records, schema)
    decoded, fields = JSON.decode_fitting(records, schema)
    rows = decoded.select(*fields).toDF(*schema.names)
    rows.observe(Observation(), functions.count("*")).write.parquet(folder)
    rows.groupBy("s").agg(functions.count("*"), functions.sum("n")).orderBy("s").take(2)


def _read_a_file(spark: SparkSession, file: Path) -> None:
    file.write_text("n,s\n1,a\n")
    records = read_records(
        spark, list_files(spark, [str(file)]), FileOptions(), max_bytes=_MAX_BYTES
    )
    batches = map_in_arrow(for_packing(records.frame), Packer(1, _MAX_BYTES, 0), PACKED)
    with materialized(batches.repartition(2).sortWithinPartitions("number")) as stored:
        stored.collect()
