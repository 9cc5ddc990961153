"""Times each command on two rows, from launch to end, beside the first release."""

import itertools
from collections import defaultdict
from pathlib import Path

from benchmarks.pipeline.shell import Shell
from floodmark import Cluster
from tools.releases import release_python

KINDS = ("ingest", "sql", "export")


def measure(scratch: Path, rounds: int) -> dict[str, list[float]]:
    (scratch / "two.csv").write_text("id,shop\n1,north\n2,south\n")
    release = release_python(1, scratch / "release")
    samples: dict[str, list[float]] = defaultdict(list)
    outputs = itertools.count()
    with Cluster() as cluster:
        shell = Shell(cluster, scratch)

        def command(kind: str) -> tuple[str, ...]:
            return {
                "ingest": ("ingest", "two.csv", "--topic", f"new-{next(outputs)}"),
                "sql": ("sql", "SELECT shop, count(*) FROM two GROUP BY shop"),
                "export": ("export", "two", "--to", f"out-{next(outputs)}"),
            }[kind]

        try:
            # The release is at its best from its third job on, with its archive of classes.
            shell.run("ingest", "two.csv", "--topic", "two")
            for kind in ("export", "ingest"):
                shell.run(*command(kind), python=release)
            for _, (first, second) in itertools.product(
                range(rounds), itertools.pairwise([*KINDS, KINDS[0]])
            ):
                shell.run("spark", "stop")
                samples[f"release {first}"].append(shell.run(*command(first), python=release))
                samples[f"first {first}"].append(shell.run(*command(first)))
                samples[f"second {second}"].append(shell.run(*command(second)))
                samples[f"later {first}"].append(shell.run(*command(first)))
        finally:
            shell.run("spark", "stop")
    return samples
