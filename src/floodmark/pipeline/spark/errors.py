"""Reduce Spark's errors to their cause, in one line."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError  # type: ignore[import-untyped]
from pyspark.errors import (
    AnalysisException,
    ArithmeticException,
    DateTimeException,
    IllegalArgumentException,
    PySparkException,
    PythonException,
    SparkRuntimeException,
)
from pyspark.errors.exceptions.captured import CapturedException

from floodmark.errors import FloodmarkError

SPARK_ERRORS = (PySparkException, Py4JError, ConnectionError)
_LONGEST_MESSAGE = 600
_LASTING_IN_A_TASK = re.compile(r"^(floodmark\.errors\.\w+|ModuleNotFoundError): ", re.MULTILINE)
_LASTING = (
    AnalysisException,
    ArithmeticException,
    DateTimeException,
    IllegalArgumentException,
    SparkRuntimeException,
)
_JVM_GONE = "its JVM ended unexpectedly; if memory ran out, try --conf spark.driver.memory=4g"
_PLAINER_MESSAGES = {
    "OutOfMemoryError": "out of memory; give it more, as in --conf spark.driver.memory=4g",
    "Unescaped quote character": 'a quoted value holds a stray quote; write it as ""',
    "TIMESTAMP(NANOS": "Spark has no nanosecond timestamps; save them as microseconds, or read "
    "them as integers with --conf spark.sql.legacy.parquet.nanosAsLong=true",
}


@contextmanager
def spark_errors(subject: str = "Spark failed") -> Iterator[None]:
    try:
        yield
    except SPARK_ERRORS as error:
        raise FloodmarkError(f"{subject}: {root_cause(error)}") from error


def is_retriable(error: Exception) -> bool:
    """Tell a lost task or executor from a fault in the query or its data."""
    if isinstance(error, _LASTING) or _LASTING_IN_A_TASK.search(str(error)):
        return False
    return root_cause(error) != _JVM_GONE and "cancelled" not in root_cause(error)


def root_cause(error: Exception) -> str:
    """Return the innermost message: the outer ones only say that a task and a job failed."""
    if isinstance(error, Py4JJavaError):
        message = _innermost_message(error.java_exception)
    elif isinstance(error, CapturedException):
        message = _innermost_message(error._origin) if error._origin else str(error)
    elif isinstance(error, PySparkException):
        message = str(error)
    else:
        message = _JVM_GONE
    if isinstance(error, PythonException) or "Traceback (most recent" in message:
        raised = re.findall(r"^[\w.]+(?:Error|Exception|Refused): .*", message, re.MULTILINE)
        message = (
            raised[-1].removeprefix("floodmark.errors.FloodmarkError: ") if raised else message
        )
    first_line = message.strip().partition("\n")[0]
    return re.sub(r"^\[[A-Z_.\d]+\] | SQLSTATE: .*", "", first_line)[:_LONGEST_MESSAGE]


def _innermost_message(throwable: Any) -> str:
    try:
        while (cause := throwable.getCause()) is not None:
            throwable = cause
        name, message = throwable.getClass().getSimpleName(), throwable.getMessage()
    except (Py4JError, ConnectionError):
        return _JVM_GONE
    for symptom, advice in _PLAINER_MESSAGES.items():
        if symptom in f"{name} {message}":
            return advice
    return str(message or name)
