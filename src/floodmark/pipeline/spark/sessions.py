"""The session of a user's program: theirs if they have one, else one that lasts until it ends."""

import atexit
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import pyspark
from pyspark import SparkContext
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.utils import is_remote

from floodmark.errors import FloodmarkError, UsageError
from floodmark.pipeline.spark.jars import CONNECTOR, connector_jars
from floodmark.pipeline.spark.jvm import is_connect, java_class, session_state
from floodmark.pipeline.spark.launch import own_spark
from floodmark.pipeline.spark.settings import FOR_PROGRAMS, is_local

_until_exit = ExitStack()
atexit.register(_until_exit.close)


def program_session(master: str | None, settings: Mapping[str, str]) -> SparkSession:
    if is_remote() or "SPARK_REMOTE" in os.environ:
        if master is not None:
            raise UsageError("this program uses Spark Connect, whose server has its own master")
    elif (running := SparkContext._active_spark_context) is not None:
        if master not in (None, running.master):
            raise UsageError(f"Spark is already running, with the master {running.master}")
    else:
        _until_exit.close()
        # Under spark-submit, a JVM is there before the program is.
        if SparkContext._gateway is None and "PYSPARK_GATEWAY_PORT" not in os.environ:
            return _until_exit.enter_context(own_spark(master, {**FOR_PROGRAMS, **settings}))
        SparkContext._ensure_initialized()
        given = pyspark.SparkConf()
        ours = {name: value for name, value in FOR_PROGRAMS.items() if not given.contains(name)}
        settings = {**ours, **settings}

    builder = SparkSession.builder.config(map=dict(settings))
    spark = (builder if master is None else builder.master(master)).getOrCreate()
    prepare(spark)
    return spark


def prepare(spark: SparkSession) -> None:
    """Give a session what it lacks for the pipeline. None of its settings change."""
    if is_connect(spark):
        return
    context = spark.sparkContext
    if is_local(context.master) and "PYSPARK_PYTHON" not in os.environ:
        # The `python3` on the PATH is another one, unless the virtual environment is activated.
        context.pythonExec = sys.executable

    sources = java_class(spark, "org.apache.spark.sql.execution.datasources.DataSource")
    state = session_state(spark)
    try:
        sources.lookupDataSource("kafka", state.conf())
    except AnalysisException:
        for jar in connector_jars():
            state.resourceLoader().addJar(jar.as_uri())


@contextmanager
def temporary_settings(spark: SparkSession, settings: Mapping[str, str]) -> Iterator[None]:
    before = {name: spark.conf.get(name) for name in settings}
    changed = [name for name in settings if before[name] != settings[name]]
    for name in changed:
        spark.conf.set(name, settings[name])
    try:
        yield
    finally:
        for name in changed:
            spark.conf.set(name, str(before[name]))


def check_connector(records: DataFrame) -> None:
    """A Connect server cannot be given the connector later, and is not asked until an action."""
    if is_connect(spark := records.sparkSession):
        try:
            records.schema  # noqa: B018
        except PySparkException as error:
            if "Failed to find data source: kafka" not in str(error):
                raise
            raise FloodmarkError(
                "the Spark Connect server lacks Spark's Kafka connector: start it with "
                f"--packages org.apache.spark:{CONNECTOR}:{spark.version}"
            ) from None
