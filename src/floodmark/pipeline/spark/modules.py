"""Spark's functions for Avro and Protobuf, whose jars are fetched when a job first needs them."""

import functools
from contextlib import suppress

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError, warn
from floodmark.pipeline.spark.jars import module_jars
from floodmark.pipeline.spark.jvm import is_connect, java_class, session_state
from floodmark.pipeline.spark.settings import AVRO_LIMITS

# The descriptor is of a file "f" with a message "M", which has one number in it.
_PROBES = {
    "avro": """from_avro(X'00', '"int"', map())""",
    "protobuf": "from_protobuf(X'', 'M', X'0a130a0166220e0a014d12090a0178180120012805', map())",
}


@functools.lru_cache(maxsize=16)
def has_module(spark: SparkSession, name: str) -> bool:
    """Return whether the session has the module, or can be given it."""
    if not is_connect(spark):
        if name == "avro":
            _limit_avro(spark)
        with suppress(FloodmarkError):
            for jar in () if _can_plan(spark, name) else module_jars(name):
                session_state(spark).resourceLoader().addJar(jar.as_uri())
    if not (found := _can_plan(spark, name)):
        warn(
            f"Spark lacks org.apache.spark:spark-{name}_2.13:{spark.version}, so Python does its "
            "work, more slowly"
        )
    return found


def _can_plan(spark: SparkSession, name: str) -> bool:
    try:
        return bool(spark.sql(f"SELECT {_PROBES[name]}").schema)
    except PySparkException:
        return False


def _limit_avro(spark: SparkSession) -> None:
    system = java_class(spark, "java.lang.System")
    if unset := [name for name in AVRO_LIMITS if system.getProperty(name) is None]:
        for name in unset:
            system.setProperty(name, AVRO_LIMITS[name])
        # Avro has read them already, if the program has used it.
        limits = java_class(spark, "org.apache.avro.SystemLimitException")._java_lang_class
        reset = limits.getDeclaredMethod("resetLimits", None)
        reset.setAccessible(True)
        reset.invoke(None, None)
