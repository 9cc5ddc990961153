"""The flights job as two commands, in a shared Spark that has done it twice before."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pyarrow.parquet

from benchmarks.pipeline.shell import Shell
from floodmark import Cluster

TOTALS = "SELECT carrier, count(*) AS flights, avg(arr_delay) AS delay FROM {} GROUP BY carrier"


@contextmanager
def warm_job(scratch: Path, source: Path) -> Iterator[Callable[[], tuple[float, int]]]:
    """Yield a function that runs the job, and returns its seconds and the flights it counted."""
    numbers = count()
    with Cluster() as cluster:
        shell = Shell(cluster, scratch)

        def run() -> tuple[float, int]:
            cluster.create_topic(topic := f"flights_{next(numbers)}", 6)
            seconds = shell.run("ingest", str(source), "--topic", topic, "--key", "flight")
            seconds += shell.run("sql", TOTALS.format(topic), "--to", topic)
            return seconds, sum(pyarrow.parquet.read_table(scratch / topic)["flights"].to_pylist())

        try:
            run()
            run()
            yield run
        finally:
            shell.run("spark", "stop")
