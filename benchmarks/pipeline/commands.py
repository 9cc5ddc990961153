"""Times each command on two rows, from launch to end, beside the first release."""

import itertools
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from floodmark import Cluster
from floodmark.pipeline.spark.jars import FOLDER_VARIABLE, connector_jars
from tools.releases import release_python

KINDS = ("ingest", "sql", "export")


def measure(scratch: Path, rounds: int) -> dict[str, list[float]]:
    (scratch / "two.csv").write_text("id,shop\n1,north\n2,south\n")
    ours, release = (sys.executable,), release_python(1, scratch / "release")
    samples: dict[str, list[float]] = defaultdict(list)
    outputs = itertools.count()
    with Cluster() as cluster:
        # Both sides run from compiled files, as installed code does.
        environment = os.environ | {
            "PYTHONDONTWRITEBYTECODE": "",
            "FLOODMARK_BOOTSTRAP_SERVERS": cluster.bootstrap_servers,
            FOLDER_VARIABLE: str(connector_jars()[0].parent),
            "XDG_CACHE_HOME": str(scratch),
            "XDG_RUNTIME_DIR": str(scratch),
        }

        def seconds(python: Sequence[str], *arguments: str) -> float:
            started, command = time.monotonic(), [*python, "-m", "floodmark", *arguments]
            subprocess.run(command, cwd=scratch, env=environment, check=True, capture_output=True)
            return time.monotonic() - started

        def command(kind: str) -> tuple[str, ...]:
            return {
                "ingest": ("ingest", "two.csv", "--topic", f"new-{next(outputs)}"),
                "sql": ("sql", "SELECT shop, count(*) FROM two GROUP BY shop"),
                "export": ("export", "two", "--to", f"out-{next(outputs)}"),
            }[kind]

        try:
            # The release is at its best from its third job on, with its archive of classes.
            seconds(ours, "ingest", "two.csv", "--topic", "two")
            for kind in ("export", "ingest"):
                seconds(release, *command(kind))
            for _, (first, second) in itertools.product(
                range(rounds), itertools.pairwise([*KINDS, KINDS[0]])
            ):
                seconds(ours, "spark", "stop")
                samples[f"release {first}"].append(seconds(release, *command(first)))
                samples[f"first {first}"].append(seconds(ours, *command(first)))
                samples[f"second {second}"].append(seconds(ours, *command(second)))
                samples[f"later {first}"].append(seconds(ours, *command(first)))
        finally:
            seconds(ours, "spark", "stop")
    return samples
