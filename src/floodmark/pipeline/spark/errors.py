"""Reduce Spark's errors to their cause, in one line.

A message may quote a user's record. So an error is told by its class, or by how its message
begins, and never by a word somewhere in it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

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
_MAX_MESSAGE_LENGTH = 600
_FAULTS_OF_THE_QUERY = (
    AnalysisException,
    ArithmeticException,
    DateTimeException,
    IllegalArgumentException,
    SparkRuntimeException,
)
_MORE_MEMORY = "--conf spark.driver.memory=4g"
# Each pattern is matched against the start of "CLASS: MESSAGE".
_PLAINER_MESSAGES = {
    r"(Spark)?OutOfMemoryError: ": f"out of memory; give it more, as in {_MORE_MEMORY}",
    r"AnalysisException: \[PARQUET_TYPE_ILLEGAL.*TIMESTAMP\(NANOS": "Spark has no nanosecond "
    "timestamps; save them as microseconds, or read them as integers with "
    "--conf spark.sql.legacy.parquet.nanosAsLong=true",
}
_NOT_RETRIABLE = re.compile(
    r"(floodmark\.errors\.\w+|ModuleNotFoundError): |\w+: (\[SPARK_JOB_CANCELLED\] )?Job \d+ cancel"
)


class _Cause(NamedTuple):
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


_JVM_ENDED = _Cause("", f"its JVM was stopped or has died; if memory ran out, try {_MORE_MEMORY}")


@contextmanager
def spark_errors(subject: str = "Spark failed", *, unless_ours: bool = False) -> Iterator[None]:
    """Turn Spark's errors into FloodmarkError. With `unless_ours`, a task's own keeps its text."""
    try:
        yield
    except SPARK_ERRORS as error:
        if unless_ours and _innermost(error).kind.startswith("floodmark."):
            raise FloodmarkError(root_cause(error)) from error
        raise FloodmarkError(f"{subject}: {root_cause(error)}") from error


def is_retriable(error: Exception) -> bool:
    """Tell a lost task or executor from a fault in the query or its data."""
    if isinstance(error, _FAULTS_OF_THE_QUERY) or (cause := _innermost(error)) is _JVM_ENDED:
        return False
    return _NOT_RETRIABLE.match(str(cause)) is None


def is_state_mismatch(error: Exception) -> bool:
    """Return whether a stream's state has other types than its query now needs."""
    return (
        re.fullmatch(r"StateStore(Key|Value)SchemaNotCompatible", _innermost(error).kind)
        is not None
    )


def root_cause(error: Exception) -> str:
    """Return the innermost message: the outer ones only say that a task and a job failed."""
    cause = _innermost(error)
    for pattern, advice in _PLAINER_MESSAGES.items():
        if re.match(pattern, str(cause)):
            return advice
    first_line = cause.message.strip().partition("\n")[0]
    return re.sub(r"^\[[A-Z_.\d]+\] | SQLSTATE: .*", "", first_line)[:_MAX_MESSAGE_LENGTH]


def _innermost(error: Exception) -> _Cause:
    if isinstance(error, Py4JJavaError):
        cause = _innermost_in_jvm(error.java_exception)
    elif isinstance(error, CapturedException) and error._origin:
        cause = _innermost_in_jvm(error._origin)
    elif isinstance(error, PySparkException):
        cause = _innermost_in_text(error)
    else:
        return _JVM_ENDED
    if isinstance(error, PythonException) or cause.kind in ("PythonException", "Py4JException"):
        text = str(error) if isinstance(error, PythonException) else cause.message
        if raised := re.findall(r"^([\w.]+(?:Error|Exception)): (.*)", text, re.MULTILINE):
            kind, message = raised[-1]
            return _Cause(kind, message if kind.startswith("floodmark.") else f"{kind}: {message}")
    return cause


def _innermost_in_jvm(throwable: Any) -> _Cause:
    try:
        while (cause := throwable.getCause()) is not None:
            throwable = cause
        kind = throwable.getClass().getSimpleName()
        return _Cause(kind, throwable.getMessage() or kind)
    except (Py4JError, ConnectionError):
        return _JVM_ENDED


def _innermost_in_text(error: PySparkException) -> _Cause:
    """Spark Connect sends the chain of causes as a stack trace."""
    causes = re.findall(r"^Caused by: (?:[\w$]+\.)*([\w$]+): (.*)", str(error), re.MULTILINE)
    return _Cause(*causes[-1]) if causes else _Cause(type(error).__name__, str(error))
