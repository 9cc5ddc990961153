"""The way from a classic session to its JVM. Spark Connect has none."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import SparkSession


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def java_class(spark: SparkSession, name: str) -> Any:
    """One round trip, where Py4J's dotted access takes one for each package."""
    return getattr(spark._jvm, name)


def session_state(spark: SparkSession) -> Any:
    return spark._jsparkSession.sessionState()


def items(sequence: Any) -> list[Any]:
    """Py4J leaves Scala's collections as they are."""
    return [sequence.apply(index) for index in range(sequence.size())]


def tree(node: Any) -> Iterator[Any]:
    """Yield a plan or an expression, and all below it."""
    yield node
    for child in items(node.children()):
        yield from tree(child)
