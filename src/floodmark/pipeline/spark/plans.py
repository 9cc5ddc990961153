"""What Spark knows of a DataFrame or a running job, and has no public way to tell."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark import StorageLevel
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from floodmark.pipeline.spark.errors import SPARK_ERRORS, root_cause
from floodmark.pipeline.spark.jvm import is_connect, items, java_class, tree

_MAX_PRINTED_FIELDS = "spark.sql.debug.maxToStringFields"
_KAFKA_STREAM = re.compile(r"StreamingRelationV2 \S+, kafka, \S+, \[(.*?)\], \[key#")
# A Connect server does not tell its number of cores.
_PARALLELISM_UNDER_CONNECT = 16


def kafka_streams(table: DataFrame) -> list[dict[str, str]]:
    """Return the options of each Kafka stream that the table reads, with names in lower case."""
    if is_connect(table.sparkSession):
        found = (
            dict(re.findall(r"(?:^|, )([\w.]+)=(.*?)(?=, [\w.]+=|$)", options))
            for options in dict.fromkeys(_KAFKA_STREAM.findall(_printed_plan(table)))
        )
    else:
        found = (
            dict(leaf.extraOptions())
            for leaf in items(table._jdf.queryExecution().analyzed().collectLeaves())
            if leaf.nodeName() == "StreamingRelationV2" and leaf.sourceName() == "kafka"
        )
    return [{name.lower(): value for name, value in options.items()} for options in found]


def _printed_plan(table: DataFrame) -> str:
    settings = table.sparkSession.conf
    before = settings.get(_MAX_PRINTED_FIELDS)
    settings.set(_MAX_PRINTED_FIELDS, 1000)
    try:
        return str(table._explain_string(extended=True))  # type: ignore[operator]
    finally:
        settings.set(_MAX_PRINTED_FIELDS, str(before))


def why_not_streamable(table: DataFrame, output_mode: str) -> str | None:
    spark, package = table.sparkSession, "org.apache.spark.sql.catalyst"
    mode = java_class(spark, f"{package}.streaming.InternalOutputModes").apply(output_mode)
    checker = java_class(spark, f"{package}.analysis.UnsupportedOperationChecker")
    try:
        checker.checkForStreaming(table._jdf.queryExecution().analyzed(), mode)
    except AnalysisException as error:
        return root_cause(error)
    return None


def keeps_rows_apart(table: DataFrame) -> bool:
    """Return whether the query's own SELECT neither merges its rows nor multiplies them."""
    node = table._jdf.queryExecution().analyzed()
    while node.nodeName() in ("Project", "Filter", "Sort", "GlobalLimit", "LocalLimit", "Window"):
        node = node.child()
    return node.nodeName() not in ("Aggregate", "Generate")


def has_opaque_state(table: DataFrame) -> bool:
    """Return whether the query has an aggregate whose state does not show its input's type."""
    imperative, replaceable = (
        java_class(table.sparkSession, f"org.apache.spark.sql.catalyst.expressions.{name}")
        for name in ("aggregate.ImperativeAggregate", "RuntimeReplaceableAggregate")
    )

    def is_opaque(part: Any) -> bool:
        # `median` stands for `percentile` until the plan is optimized.
        part = part.replacement() if replaceable._java_lang_class.isInstance(part) else part
        return bool(imperative._java_lang_class.isInstance(part))

    nodes = tree(table._jdf.queryExecution().analyzed())
    aggregates = (node for node in nodes if node.nodeName() == "Aggregate")
    expressions = (each for node in aggregates for each in items(node.aggregateExpressions()))
    return any(is_opaque(part) for each in expressions for part in tree(each))


def dropped_by_watermark(spark: SparkSession) -> int:
    """Return how many rows the running batch has left out, after any partial aggregation."""
    [query] = spark.streams.active
    nodes = tree(query._jsq.streamingQuery().lastExecution().executedPlan())
    metrics = (node.metrics().get("numRowsDroppedByWatermark") for node in nodes)
    return sum(each.get().value() for each in metrics if each.isDefined())


def parallelism(spark: SparkSession) -> int:
    if is_connect(spark):
        return _PARALLELISM_UNDER_CONNECT
    return spark.sparkContext.defaultParallelism


@contextmanager
def materialized(table: DataFrame) -> Iterator[DataFrame]:
    """Compute the rows now, and keep them on the executors' disks until the block ends."""
    stored = table.localCheckpoint(eager=True, storageLevel=StorageLevel.DISK_ONLY)
    try:
        yield stored
    finally:
        # Under Connect they go when the DataFrame does.
        if not is_connect(table.sparkSession):
            with suppress(*SPARK_ERRORS):
                stored._jdf.queryExecution().analyzed().rdd().unpersist(False)


def job_group(spark: SparkSession) -> str:
    """Return the name under which a command's jobs are followed and cancelled."""
    return str(spark._jsparkSession.sessionUUID())


def rows_read(spark: SparkSession) -> int | None:
    """Return the rows that this command's running stage has read, if one is running."""
    # PySpark's status tracker counts tasks, whose sizes differ.
    try:
        group = job_group(spark)
        for stage in items(spark._jsparkSession.sparkContext().statusStore().activeStages()):
            if stage.description().contains(group):
                return int(stage.inputRecords())
    except Py4JError:
        pass  # Spark is ending, and the job's own thread reports why.
    return None
