"""A Spark standalone master and two workers on loopback, from PySpark's own classes."""

import os
import re
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from pathlib import Path

from floodmark.cluster.ports import LOOPBACK, reserve_ports
from floodmark.pipeline.spark.jars import SPARK_HOME
from floodmark.pipeline.spark.java import find_java
from tests.support.commands import started
from tools.rig import wait_for


def python_without_floodmark(folder, connect=False):
    """Return a Python that has only what Spark itself asks of an executor."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    for_connect = ("grpc", "google", "zstandard", "typing_extensions") if connect else ()
    for name in ("pyarrow", "pandas", "numpy", "dateutil", "tzdata", *for_connect):
        for installed in Path(sysconfig.get_path("purelib")).glob(f"{name}*"):
            (packages / installed.name).symlink_to(installed)
    return folder / "bin" / "python"


class SparkCluster:
    def __init__(self, master, workers):
        self.master, self._workers = master, workers

    def executors(self):
        """Return the process ids of the workers' children."""
        listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        pairs = (tuple(map(int, line.split())) for line in listing.splitlines())
        return [child for child, parent in pairs if parent in self._workers]


@contextmanager
def spark_cluster(folder):
    with ExitStack() as held:
        port, *pages = reserve_ports(4, held)
        master = f"spark://{LOOPBACK}:{port}"
        variables = {
            "JAVA_HOME": find_java().parent.parent,
            "SPARK_HOME": SPARK_HOME,
            "SPARK_LOCAL_IP": LOOPBACK,
            "SPARK_DAEMON_JAVA_OPTS": "-XX:TieredStopAtLevel=1 -Dspark.master.rest.enabled=false",
        }

        def start(role, page, *arguments, ready):
            log = folder / f"{page}.log"
            launcher = ("sh", "-c", 'exec "$@" > "$0" 2>&1', log, "env", "-u", "PYTHONPATH")
            process = held.enter_context(
                started(
                    *(f"{name}={value}" for name, value in variables.items()),
                    SPARK_HOME / "bin" / "spark-class",
                    f"org.apache.spark.deploy.{role.lower()}.{role}",
                    *("--host", LOOPBACK, "--webui-port", page, *arguments),
                    program=tuple(map(os.fspath, launcher)),
                )
            )
            wait_for(lambda: log.exists() and re.search(ready, log.read_text()), f"a {role}")
            return process.pid

        start("Master", pages[0], "--port", port, ready="elected leader")
        workers = [
            start(
                "Worker",
                page,
                *("--cores", 1, "--memory", "1g", "--work-dir", folder / f"work-{page}", master),
                ready="Successfully registered",
            )
            for page in pages[1:]
        ]
        yield SparkCluster(master, workers)
