"""Runs each contender in a process of its own, in turn, and prints the medians."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from benchmarks.pipeline import commands
from benchmarks.pipeline.warm_job import warm_job
from benchmarks.report import machine, median_ratio, summary
from examples.flights import unpack_flights
from floodmark import Cluster

FLIGHTS = 336_776
GROWTH = 10
KEYS = 200_000
SINK_GROWTH = 5
Samples = dict[str, list[float]]

_FLIGHTS_ROWS = [
    ("Sink, rows a second; against Spark's, tuned", "ours rows 1", "stock rows 1"),
    ("The same, for five times the flights", "ours rows 5", "stock rows 5"),
    ("The same, once, with the JSON made beforehand", "ours bytes 1", "stock bytes 1"),
    ("The flights job, s; against Spark's defaults", "ours 1 seconds", "stock 1 seconds"),
    ("As two warm commands, s; against that cold job", "warm seconds", "stock 1 seconds"),
    ("The same; against Spark's defaults, warm", "warm seconds", "stock-warm 1 seconds"),
    ("Ten times the flights, s; against once", "ours 10 seconds", "ours 1 seconds"),
    ("The same, the driver's Python at its peak, MB", "ours 10 python", "ours 1 python"),
    ("The same, the JVM at its peak, MB", "ours 10 jvm", "ours 1 jvm"),
    ("The same, the JVM's live heap at the end, MB", "ours 10 heap", "ours 1 heap"),
    (
        "`latest` of ten times the keys, the driver's Python, MB",
        "table 10 python",
        "table 1 python",
    ),
    ("The same, the JVM's live heap at the end, MB", "table 10 heap", "table 1 heap"),
]
_AVRO_ROWS = [
    ("Read Avro, rows a second; against `from_avro`", "ours read", "stock read"),
    ("The same; against `from_avro` with a tuned connector", "ours read", "tuned read"),
    ("Write Avro, rows a second; against `to_avro`, tuned", "ours write", "stock write"),
]

_LAKEHOUSE_ROWS = [
    *(
        (
            f"Append to {name}, rows a second; against Parquet",
            f"append {name.lower()}",
            "append parquet",
        )
        for name in ("Delta", "Iceberg")
    ),
    *(
        (
            f"Upsert 1,000 {spread} keys in {name}, s; 5 million rows against 500,000",
            f"{spread} {name.lower()} 10",
            f"{spread} {name.lower()} 1",
        )
        for spread in ("recent", "scattered")
        for name in ("Delta", "Iceberg")
    ),
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipeline", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["commands", "flights", "avro", "lakehouse"])
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        if arguments.only in (None, "commands"):
            print(_commands_table(commands.measure(Path(scratch), arguments.rounds)), flush=True)
        if arguments.only in (None, "flights"):
            print(_table(_FLIGHTS_ROWS, _flights(Path(scratch), arguments.rounds)), flush=True)
        if arguments.only in (None, "avro"):
            source = _repeated(unpack_flights(Path(scratch)), SINK_GROWTH)
            print(_table(_AVRO_ROWS, _run("avro", source, 2 * arguments.rounds + 1)[1]))
        if arguments.only in (None, "lakehouse"):
            source = _repeated(unpack_flights(Path(scratch)), SINK_GROWTH)
            print(_table(_LAKEHOUSE_ROWS, _run("lakehouse", source, arguments.rounds)[1]))
    print(machine())


def _flights(scratch: Path, rounds: int) -> Samples:
    source = unpack_flights(scratch)
    samples: Samples = defaultdict(list)
    for copies, forms in ((1, "rows,bytes"), (SINK_GROWTH, "rows")):
        rates = _run("sinks", _repeated(source, copies), 2 * rounds + 1, forms)[1]
        samples |= {f"{name} {copies}": rates[name] for name in rates}
    for copies in (1, GROWTH):
        peaks = _run("tables", KEYS * copies)[1]
        samples |= {f"table {copies} {name}": peaks[name] for name in peaks}
    larger = _repeated(source, GROWTH)
    jobs = [("stock", source, 1), ("ours", source, 1), ("ours", larger, GROWTH)]
    jobs.append(("stock-warm", source, 1))
    _run("jobs", "resolve")
    for number in range(rounds):
        for contender, file, copies in reversed(jobs) if number % 2 else jobs:
            seconds, result = _run("jobs", contender, file)
            if result.pop("flights") != [FLIGHTS * copies]:
                sys.exit(f"benchmarks: the {contender} job has the wrong total")
            for name, values in ({"seconds": [seconds]} | result).items():
                samples[f"{contender} {copies} {name}"] += values
            print(f"{contender}, {copies} x the flights: {seconds:.1f} s", file=sys.stderr)
    with warm_job(scratch, source) as run:
        for _ in range(rounds):
            seconds, flights = run()
            if flights != FLIGHTS:
                sys.exit("benchmarks: the warm job has the wrong total")
            samples["warm seconds"].append(seconds)
    return samples


def _run(module: str, *arguments: object) -> tuple[float, Samples]:
    with Cluster() as cluster, tempfile.TemporaryDirectory(prefix="benchmark-") as scratch:
        cluster.create_topic("flights", 6)
        program = [sys.executable, "-m", f"benchmarks.pipeline.{module}"]
        command = [*program, cluster.bootstrap_servers, scratch, *map(str, arguments)]
        started = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.monotonic() - started
        if done.returncode:
            sys.exit(f"benchmarks: {module} failed:\n{done.stderr[-3000:]}")
        return seconds, json.loads(Path(scratch, "result.json").read_text())


def _repeated(source: Path, copies: int) -> Path:
    larger = source.with_stem(f"{copies}-times")
    with larger.open("wb") as output:
        for copy in range(copies):
            with source.open("rb") as rows:
                if copy:
                    rows.readline()
                shutil.copyfileobj(rows, output)
    return larger


def _table(rows: list[tuple[str, str, str]], samples: Samples) -> str:
    lines = ["| Median (lowest to highest) | Floodmark | Against | Ratio |", "|-|-|-|-|"]
    for title, ours, other in rows:
        ratio = median_ratio(samples[ours], samples[other])
        lines.append(
            f"| {title} | {summary(samples[ours])} | {summary(samples[other])} | {ratio:.2f} |"
        )
    return "\n".join([*lines, ""])


def _commands_table(samples: Samples) -> str:
    lines = ["| Seconds, median (lowest to highest) | Floodmark | 0.1.0 | Lead |", "|-|-|-|-|"]
    turns = {
        "first": "the first command",
        "second": "the second, after one of another kind",
        "later": "the third",
    }
    for kind in commands.KINDS:
        for turn, title in turns.items():
            ours, release = samples[f"{turn} {kind}"], samples[f"release {kind}"]
            figures = f"{summary(ours)} | {summary(release)} | {median_ratio(release, ours):.2f}"
            lines.append(f"| `{kind}` as {title} | {figures} |")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    main()
