"""Asks Spark's optimizer which fields of its tables a query reads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from floodmark.pipeline.schema.merging import filled
from floodmark.pipeline.spark.jvm import items

_NAME = "floodmark.table"
# Both would hide scans from the plan.
_SETTINGS = {"spark.sql.adaptive.enabled": "false", "spark.sql.exchange.reuse": "false"}


def placeholder(spark: SparkSession, name: str, schema: StructType) -> DataFrame:
    """Return a Parquet table without files. Spark prunes such a one down to nested fields."""
    return spark.read.schema(schema).option(_NAME, name).parquet()


def fields_read(result: DataFrame) -> dict[str, StructType]:
    """Return what is read of each placeholder. Nothing is run."""
    with _set(result.sparkSession):
        plan = result._jdf.queryExecution().executedPlan()
    found: dict[str, StructType] = {}
    for part in (plan, *items(plan.subqueriesAll())):
        for leaf in items(part.collectLeaves()):
            if leaf.getClass().getSimpleName() != "FileSourceScanExec":
                continue
            if (option := leaf.relation().options().get(_NAME)).isDefined():
                read = StructType.fromJson(json.loads(leaf.requiredSchema().json()))
                found[option.get()] = filled(found.get(option.get(), StructType()), read)
    return found


@contextmanager
def _set(spark: SparkSession) -> Iterator[None]:
    before = {name: str(spark.conf.get(name)) for name in _SETTINGS}
    try:
        for name, value in _SETTINGS.items():
            spark.conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            spark.conf.set(name, value)
