"""Apache Kafka's broker and tools, from Maven's jars."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from floodmark.errors import FloodmarkError
from floodmark.pipeline.spark.jars import resolve
from floodmark.pipeline.spark.java import find_java

VERSION = "4.4.0"
CLUSTER_ID = "Zmxvb2RtYXJrLWJlbmNobQ"
BROKER_FLAGS = (
    *("-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
    *("-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15"),
)
"""Those of Kafka's own start scripts."""
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


@cache
def _java() -> tuple[str, ...]:
    jars = resolve([f"org.apache.kafka:{each}:{VERSION}" for each in ("kafka_2.13", "kafka-tools")])
    return str(find_java()), "-cp", os.pathsep.join(map(str, jars))


def run_tool(
    main_class: str, *arguments: object, standard_input: str = ""
) -> subprocess.CompletedProcess[str]:
    command = [*_java(), *QUICK_START, main_class, *map(str, arguments)]
    return subprocess.run(
        command, input=standard_input, capture_output=True, text=True, timeout=120
    )


class ApacheKafka:
    name = "Kafka"
    syncing: Mapping[str, str] = {"log.flush.interval.messages": "1"}

    def __init__(self, flags: Sequence[str] = BROKER_FLAGS) -> None:
        self._flags = flags

    def prepare(self, files: Sequence[Path]) -> None:
        def format_directory(file: Path) -> None:
            done = run_tool("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", file)
            if done.returncode:
                raise FloodmarkError(f"Kafka cannot format {file}: {done.stdout}{done.stderr}")

        with ThreadPoolExecutor() as threads:
            list(threads.map(format_directory, files))

    def command(self, file: Path) -> list[str]:
        return [*_java(), *self._flags, "kafka.Kafka", str(file)]
