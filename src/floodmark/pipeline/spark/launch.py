"""Start Spark with the Kafka connector in place, quietly, and leave nothing behind."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from floodmark.errors import FloodmarkError
from floodmark.pipeline.progress import Progress, Step
from floodmark.pipeline.spark.class_archive import WRITING_SECONDS, ClassArchive
from floodmark.pipeline.spark.errors import spark_errors
from floodmark.pipeline.spark.jars import SPARK_HOME, connector_jars
from floodmark.pipeline.spark.java import find_java

SETTINGS = {
    "spark.app.name": "floodmark",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    # Noting the line of Python behind each column makes planning several times slower.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # JSON tells "id" from "ID".
    "spark.sql.caseSensitive": "true",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # A folder named zip=00501 would give the number 501.
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    # Spark's stock local file system writes a hidden checksum file beside each of ours.
    "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
}
# A user's own program expects Spark's usual ways.
FOR_PROGRAMS = {
    "spark.sql.caseSensitive": "false",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "true",
}
_EXIT_SECONDS = 10


@contextmanager
def own_spark(
    master: str | None = None,
    settings: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> Iterator[SparkSession]:
    """Run a session in a JVM of its own. Spark's errors leave the block as FloodmarkError."""
    settings = settings or {}
    progress = progress or Progress()
    master = master or settings.get("spark.master", "local[*]")

    java = find_java()
    progress.step = Step("Fetching Spark's Kafka connector")
    jars = connector_jars()
    progress.step = Step("Starting Spark")
    with tempfile.TemporaryDirectory(prefix="floodmark-", ignore_cleanup_errors=True) as scratch:
        has_usual_classes = is_local(master) and "spark.driver.extraClassPath" not in settings
        archive = ClassArchive(java, jars, Path(scratch)) if has_usual_classes else None
        java_options = archive.java_options() if archive else []
        configuration = SparkConf(loadDefaults=False).setAll(
            list(spark_settings(master, settings, jars, Path(scratch), java_options).items())
        )
        _set_environment(java, master)
        log = Path(scratch, "spark.log")
        exit_seconds = 0 if archive and archive.is_due else _EXIT_SECONDS
        with _jvm(configuration, log, exit_seconds) as gateway, spark_errors():
            progress.spark = spark = _session(gateway)
            try:
                yield spark
            finally:
                progress.spark = None
                # A JVM that has died cannot be stopped, and that must not hide why it died.
                with suppress(Exception):
                    spark.stop()
            if archive and _has_run_a_query(gateway):
                if archive.is_due:
                    progress.step = Step("Saving Spark's classes, once, for faster starts")
                # The job is done, so Ctrl-C now only gives up the archive.
                with suppress(KeyboardInterrupt):
                    _end_jvm(gateway, WRITING_SECONDS if archive.is_due else _EXIT_SECONDS)
                    archive.after_job(jvm_ended_well=gateway.proc.returncode == 0)


def _has_run_a_query(gateway: Any) -> bool:
    with suppress(Exception):
        metrics = gateway.jvm.org.apache.spark.metrics.source.CodegenMetrics
        return bool(metrics.METRIC_COMPILATION_TIME().getCount())
    return False


def spark_settings(
    master: str,
    overrides: Mapping[str, str],
    jars: list[Path],
    scratch: Path,
    more_java_options: Sequence[str] = (),
) -> dict[str, str]:
    """Return our settings under the user's. The user's jars add to the connector's."""
    settings = SETTINGS | {"spark.sql.warehouse.dir": str(scratch / "warehouse")}
    if is_local(master):
        cores = os.cpu_count() or 1
        java_options = [
            # In a local job, the optimising compiler earns back its cost only on what runs per row.
            "-XX:Tier4InvocationThreshold=150000",
            "-XX:Tier4MinInvocationThreshold=30000",
            "-XX:Tier4CompileThreshold=300000",
            "-XX:Tier4BackEdgeThreshold=450000",
            "-XX:+UseSerialGC",
            # Loading Spark's classes would otherwise set off several full collections.
            "-XX:MetaspaceSize=256m",
            "-XX:InitialRAMPercentage=10",
            # The code that Spark generates for a wide table would otherwise be interpreted.
            "-XX:-DontCompileHugeMethods",
            *more_java_options,
            f"-Djava.io.tmpdir={scratch}",
            f"-XX:ErrorFile={scratch / 'crash.log'}",
        ]
        settings |= {
            "spark.driver.defaultJavaOptions": shlex.join(java_options),
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": str(cores),
            # The progress bar moves as tasks end, and smaller tasks share the cores more evenly.
            "spark.sql.files.minPartitionNum": str(4 * cores),
        }
        name, separator = "spark.driver.extraClassPath", os.pathsep
    else:
        name, separator = "spark.jars", ","
    all_jars = separator.join(filter(None, [*map(str, jars), overrides.get(name)]))
    return {**settings, **overrides, name: all_jars, "spark.master": master}


def is_local(master: str | None) -> bool:
    return (master or "").partition("[")[0] == "local"


def _set_environment(java: Path, master: str) -> None:
    """PySpark hands the JVM this process's environment, and takes no other."""
    os.environ["JAVA_HOME"] = str(java.parent.parent)
    # Another Spark on this machine would not match the connector's version.
    os.environ["SPARK_HOME"] = str(SPARK_HOME)
    if is_local(master):
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)


@contextmanager
def _jvm(configuration: SparkConf, log_path: Path, exit_seconds: float) -> Iterator[Any]:
    # In this thread, Ctrl-C during the launch would lose our only handle on the JVM.
    with ThreadPoolExecutor(max_workers=1) as launcher:
        launch = launcher.submit(_launch_jvm, configuration, log_path)
        try:
            yield launch.result()
        finally:
            if launch.exception() is None:
                _end_jvm(launch.result(), exit_seconds)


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


def _end_jvm(gateway: Any, seconds: float) -> None:
    # PySpark would otherwise hand the dead JVM to the next session in this process.
    SparkContext._gateway = SparkContext._jvm = None
    # The JVM ends when its input closes, which also covers kill -9 of this process.
    gateway.proc.stdin.close()
    try:
        gateway.proc.wait(seconds)
    except subprocess.TimeoutExpired:
        gateway.proc.kill()
        gateway.proc.wait()
    # Only now: a thread that serves `foreachBatch` holds its connection until the JVM hangs up.
    gateway.close()


@contextmanager
def ignoring_pandas_warning() -> Iterator[None]:
    """PySpark needs pandas to be there and comments on its version. The pipeline never calls it."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*pandas", FutureWarning)
        yield


def _session(gateway: Any) -> SparkSession:
    on_interrupt = signal.getsignal(signal.SIGINT)
    with ignoring_pandas_warning(), spark_errors("Spark did not start"):
        context = SparkContext(gateway=gateway)
    # PySpark's own handler calls the JVM from inside the call that it interrupted, and fails.
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_interrupt)
    return SparkSession(context)
