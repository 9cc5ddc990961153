"""The settings of a Spark that Floodmark starts."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path

DEFAULT_MASTER = "local[*]"
FOR_COMMANDS = {
    "spark.app.name": "floodmark",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    # Noting the line of Python behind each column makes planning several times slower.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    # JSON tells "id" from "ID".
    "spark.sql.caseSensitive": "true",
    # Spark would replace ${NAME} even inside a query's strings.
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # A folder named zip=00501 would give the number 501.
    "spark.sql.sources.partitionColumnTypeInference.enabled": "false",
    # Spark's stock local file system writes a hidden checksum file beside each of ours.
    "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
}
# A user's own program expects Spark's usual ways.
FOR_PROGRAMS = FOR_COMMANDS | {
    "spark.sql.caseSensitive": "false",
    "spark.sql.variable.substitute": "true",
    "spark.sql.sources.partitionColumnTypeInference.enabled": "true",
}
# Avro allocates whatever length it reads, so one bad value could otherwise use up a JVM's memory.
AVRO_LIMITS = {
    "org.apache.avro.limits.bytes.maxLength": str(2**26),
    "org.apache.avro.limits.string.maxLength": str(2**26),
    "org.apache.avro.limits.collectionItems.maxLength": str(2**23),
}
_LOCAL_JAVA_OPTIONS = (
    # In a local job, the optimising compiler earns back its cost only on what runs per row.
    "-XX:Tier4InvocationThreshold=150000",
    "-XX:Tier4MinInvocationThreshold=30000",
    "-XX:Tier4CompileThreshold=300000",
    "-XX:Tier4BackEdgeThreshold=450000",
    "-XX:+UseSerialGC",
    # Loading Spark's classes would otherwise set off several full collections.
    "-XX:MetaspaceSize=256m",
    "-XX:InitialRAMPercentage=10",
    # Spark's classes are loaded at every start, and checking them again takes a second.
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
    # The code that Spark generates for a wide table would otherwise be interpreted.
    "-XX:-DontCompileHugeMethods",
)


def master_of(master: str | None, settings: Mapping[str, str]) -> str:
    return master or settings.get("spark.master", DEFAULT_MASTER)


def is_local(master: str | None) -> bool:
    return (master or "").partition("[")[0] == "local"


def launch_settings(
    master: str,
    overrides: Mapping[str, str],
    jars: list[Path],
    scratch: Path,
) -> dict[str, str]:
    """Return our settings under the user's. The user's jars add to the connector's."""
    settings = FOR_COMMANDS | {"spark.sql.warehouse.dir": str(scratch / "warehouse")}
    if is_local(master):
        cores = os.cpu_count() or 1
        java_options = [
            *_LOCAL_JAVA_OPTIONS,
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
        limits = (f"-D{name}={value}" for name, value in AVRO_LIMITS.items())
        settings["spark.executor.defaultJavaOptions"] = " ".join(limits)
        name, separator = "spark.jars", ","
    all_jars = separator.join(filter(None, [*map(str, jars), overrides.get(name)]))
    return {**settings, **overrides, name: all_jars, "spark.master": master}
