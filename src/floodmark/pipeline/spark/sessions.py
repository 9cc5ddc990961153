"""The session of a user's program: theirs if they have one, else one that lasts until it ends."""

import atexit
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack

from pyspark import SparkContext
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from floodmark.errors import UsageError
from floodmark.pipeline.spark.jars import connector_jars
from floodmark.pipeline.spark.launch import FOR_PROGRAMS, SETTINGS, is_local, own_spark

_until_exit = ExitStack()
atexit.register(_until_exit.close)


def shared_session(master: str | None, settings: Mapping[str, str]) -> SparkSession:
    if SparkContext._active_spark_context is None:
        _until_exit.close()
        if SparkContext._gateway is None:
            return _until_exit.enter_context(own_spark(master, {**FOR_PROGRAMS, **settings}))
        settings = {**SETTINGS, **FOR_PROGRAMS, **settings}
    elif master not in (None, running := SparkContext._active_spark_context.master):
        raise UsageError(f"Spark is already running, with the master {running}")

    builder = SparkSession.builder.config(map=dict(settings))
    spark = (builder if master is None else builder.master(master)).getOrCreate()
    equip(spark)
    return spark


def equip(spark: SparkSession) -> None:
    """Give a session what it lacks for the pipeline. None of its settings change."""
    if not hasattr(spark, "_jsparkSession") or type(spark).__module__.startswith(
        "pyspark.sql.connect"
    ):
        raise UsageError("the pipeline needs a classic Spark session, not one of Spark Connect")
    context = spark.sparkContext
    if is_local(context.master) and "PYSPARK_PYTHON" not in os.environ:
        # The `python3` on the PATH is another one, unless the virtual environment is activated.
        context.pythonExec = sys.executable

    sources = spark._jvm.org.apache.spark.sql.execution.datasources  # type: ignore[union-attr]
    state = spark._jsparkSession.sessionState()
    try:
        sources.DataSource.lookupDataSource("kafka", state.conf())
    except AnalysisException:
        for jar in connector_jars():
            state.resourceLoader().addJar(jar.as_uri())
