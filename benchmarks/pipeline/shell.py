"""Runs commands as a user would, against a cluster and a shared Spark of their own."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from floodmark import Cluster
from floodmark.pipeline.spark.jars import FOLDER_VARIABLE, connector_jars


class Shell:
    def __init__(self, cluster: Cluster, scratch: Path) -> None:
        self._scratch = scratch
        self._environment = os.environ | {
            # Installed code runs from compiled files.
            "PYTHONDONTWRITEBYTECODE": "",
            "FLOODMARK_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
            FOLDER_VARIABLE: str(connector_jars()[0].parent),
            "XDG_CACHE_HOME": str(scratch),
            "XDG_RUNTIME_DIR": str(scratch),
        }

    def run(self, *arguments: str, python: Sequence[str] = (sys.executable,)) -> float:
        """Return the seconds from the command's launch to its end."""
        started, command = time.monotonic(), [*python, "-m", "floodmark", *arguments]
        subprocess.run(
            command, cwd=self._scratch, env=self._environment, check=True, capture_output=True
        )
        return time.monotonic() - started
