"""The flights job as two commands, in a shared Spark that has done it twice before."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pyarrow.parquet

from floodmark import Cluster
from floodmark.pipeline.spark.jars import FOLDER_VARIABLE, connector_jars

TOTALS = "SELECT carrier, count(*) AS flights, avg(arr_delay) AS delay FROM {} GROUP BY carrier"


@contextmanager
def warm_job(scratch: Path, source: Path) -> Iterator[Callable[[], tuple[float, int]]]:
    """Yield a function that runs the job, and returns its seconds and the flights it counted."""
    numbers = count()
    with Cluster() as cluster:
        environment = os.environ | {
            "FLOODMARK_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
            FOLDER_VARIABLE: str(connector_jars()[0].parent),
            "XDG_CACHE_HOME": str(scratch),
            "XDG_RUNTIME_DIR": str(scratch),
        }

        def floodmark(*arguments: str) -> None:
            command = [sys.executable, "-m", "floodmark", *arguments]
            subprocess.run(command, cwd=scratch, env=environment, check=True, capture_output=True)

        def run() -> tuple[float, int]:
            cluster.create_topic(topic := f"flights_{next(numbers)}", 6)
            started = time.monotonic()
            floodmark("ingest", str(source), "--topic", topic, "--key", "flight")
            floodmark("sql", TOTALS.format(topic), "--to", topic)
            seconds = time.monotonic() - started
            return seconds, sum(pyarrow.parquet.read_table(scratch / topic)["flights"].to_pylist())

        try:
            run()
            run()
            yield run
        finally:
            floodmark("spark", "stop")
