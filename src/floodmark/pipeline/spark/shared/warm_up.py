"""Has the JVM load what each kind of command needs, while the first command runs.

Otherwise the first `sql` after an `ingest` would still wait seconds for classes. It contacts no
broker, and writes only to the JVM's own temporary folder.
"""

import zipfile
from contextlib import suppress

from pyspark.sql import Observation, SparkSession, functions

from floodmark.pipeline.spark.errors import SPARK_ERRORS
from floodmark.pipeline.spark.jars import connector_jars
from floodmark.pipeline.spark.jvm import java_class
from floodmark.pipeline.spark.launch import Launch
from floodmark.pipeline.spark.plans import materialized
from floodmark.pipeline.spark.shipping import map_in_arrow

_KAFKA_CLASSES = (
    "org/apache/spark/sql/kafka010/",
    "org/apache/kafka/common/requests/",
    "org/apache/kafka/common/record/",
)


def warm_up(launch: Launch) -> None:
    # The server may end meanwhile.
    with suppress(*SPARK_ERRORS):
        spark = launch.spark.newSession()
        _load_kafka_client(spark)
        _run_queries(spark, str(launch.scratch / "warm-up"))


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
    text = "to_json(named_struct('n', id, 's', string(id))) AS text"
    rows = spark.range(0, 2, 1, 1).selectExpr(text)
    rows = rows.selectExpr("explode(array(from_json(text, 'n LONG, s STRING'))) AS row", "text")
    rows = rows.where("size(json_object_keys(text)) > 0 AND try_parse_json(text) IS NOT NULL")
    rows = rows.select("row.*")
    rows.observe(Observation(), functions.count("*")).write.parquet(folder)
    rows.groupBy("s").agg(functions.count("*"), functions.sum("n")).orderBy("s").take(2)
    rows.select("s").write.text(f"{folder}-text")
    lines = spark.read.text(f"{folder}-text").selectExpr("regexp_extract_all(value, '(.)') AS s")
    with materialized(map_in_arrow(lines, iter, "s ARRAY<STRING>").repartition(2)) as stored:
        stored.collect()
