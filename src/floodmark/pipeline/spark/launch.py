"""Start Spark with the Kafka connector in place, quietly, and leave nothing behind."""

import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.jars import SPARK_HOME, connector_jars
from floodmark.pipeline.spark.java import find_java
from floodmark.pipeline.spark.settings import is_local, launch_settings, master_of

_EXIT_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Launch:
    spark: SparkSession
    jvm: subprocess.Popen[bytes]
    scratch: Path


@contextmanager
def own_spark(
    master: str | None = None,
    settings: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Iterator[SparkSession]:
    """Run a session in a JVM of its own. Spark's errors leave the block as FloodmarkError."""
    with launched(master, settings or {}, progress or Progress()) as launch:
        yield launch.spark


@contextmanager
def launched(
    master: str | None, settings: Mapping[str, str], progress: Progress
) -> Iterator[Launch]:
    master = master_of(master, settings)
    java, jars = prerequisites(progress)
    with tempfile.TemporaryDirectory(prefix="floodmark-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        configuration = SparkConf(loadDefaults=False).setAll(
            list(launch_settings(master, settings, jars, scratch).items())
        )
        _set_environment(java, master)
        with _jvm(configuration, scratch / "spark.log") as gateway, spark_errors():
            with spark_errors("Spark did not start"):
                spark = SparkSession(new_context(gateway))
            try:
                yield Launch(spark, gateway.proc, scratch)
            finally:
                # A JVM that has died cannot be stopped, and that must not hide why it died.
                with suppress(Exception):
                    spark.stop()


def prerequisites(progress: Progress) -> tuple[Path, list[Path]]:
    java = find_java()
    progress.step = Step("Fetching Spark's Kafka connector")
    jars = connector_jars()
    progress.step = Step("Starting Spark")
    return java, jars


def new_context(gateway: Any, java_context: Any = None) -> SparkContext:
    on_interrupt = signal.getsignal(signal.SIGINT)
    with ignoring_pandas_warning():
        context = SparkContext(gateway=gateway, jsc=java_context)
    # PySpark's own handler calls the JVM from inside the call that it interrupted, and fails.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    return context


@contextmanager
def ignoring_pandas_warning() -> Iterator[None]:
    """PySpark needs pandas to be there and comments on its version. The pipeline never calls it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
        yield


def _end_jvm(gateway: Any) -> None:
    # PySpark would otherwise hand the dead JVM to the next session in this process.
    SparkContext._gateway = SparkContext._jvm = None
    # Py4J frees Java objects from a thread, which would log a traceback if the JVM ended under it.
    gateway._gateway_client.is_connected = False
    # The JVM ends when its input closes, which also covers kill -9 of this process.
    gateway.proc.stdin.close()
    try:
        gateway.proc.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        gateway.proc.kill()
        gateway.proc.wait()
    # Only now: a thread that serves `foreachBatch` holds its connection until the JVM hangs up.
    gateway.close()


def _set_environment(java: Path, master: str) -> None:
    """PySpark hands the JVM this process's environment, and takes no other."""
    os.environ["JAVA_HOME"] = str(java.parent.parent)
    # Another Spark on this machine would not match the connector's version.
    os.environ["SPARK_HOME"] = str(SPARK_HOME)
    if is_local(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)


@contextmanager
def _jvm(configuration: SparkConf, log_path: Path) -> Iterator[Any]:
    # In this thread, Ctrl-C during the launch would lose our only handle on the JVM.
    with ThreadPoolExecutor(max_workers=1) as launcher:
        launch = launcher.submit(_launch_jvm, configuration, log_path)
        try:
            yield launch.result()
        finally:
            if launch.exception() is None:
                _end_jvm(launch.result())


def _launch_jvm(configuration: SparkConf, log_path: Path) -> Any:
    with log_path.open("wb") as log:
        try:
            streams = {"stdout": log, "stderr": log}
            return launch_gateway(configuration, streams)  # type: ignore[no-untyped-call]
        except PySparkRuntimeError as error:
            output = log_path.read_text(errors="replace")
            cause = re.search(r"^.*(Error|Exception|Invalid|Unrecognized).*", output, re.MULTILINE)
            reason = cause[0] if cause else output.strip().rpartition("\n")[2]
            raise FloodmarkError(f"Spark did not start: {reason}") from error
