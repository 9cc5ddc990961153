"""The benchmark's command line."""

import argparse
import signal
import sys
from pathlib import Path

from benchmarks import chart, report
from benchmarks.apache_kafka import ApacheKafka
from benchmarks.deployment import Floodmark
from benchmarks.measures import FULL, QUICK
from benchmarks.runner import measure
from benchmarks.workloads import WORKLOADS
from floodmark.cluster.serving import raise_open_file_limit
from floodmark.errors import FloodmarkError


def main() -> None:
    names = [row.name for workload in WORKLOADS for row in workload.rows]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Measure Floodmark beside Apache Kafka."
    )
    parser.add_argument(
        "--quick", action="store_true", help="one small round, cold: its figures mean little"
    )
    parser.add_argument("--json", action="store_true", help="print every sample, as JSON")
    parser.add_argument(
        "--only", nargs="+", choices=names, default=names, metavar="ROW", help=", ".join(names)
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="draw the results too")
    parser.add_argument(
        "--tls", action="store_true", help="on every listener; not for the rows of Java and frames"
    )
    parser.add_argument(
        "--synced", action="store_true", help="both systems sync each write, as `up` does"
    )
    arguments = parser.parse_args()
    if arguments.tls:
        arguments.only = [
            name for name in arguments.only if not name.startswith(("java", "frames"))
        ]
    if not sys.platform.startswith("linux"):
        sys.exit("benchmarks: processor time and memory are read from /proc, so this needs Linux")

    # Hundreds of clients need thousands of sockets.
    raise_open_file_limit()
    # Unwinding is what ends the nodes and deletes their data.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    chosen = [each for each in WORKLOADS if any(row.name in arguments.only for row in each.rows)]
    try:
        results, upsets = measure(
            [ApacheKafka(), Floodmark()],
            chosen,
            QUICK if arguments.quick else FULL,
            tls=arguments.tls,
            synced=arguments.synced,
        )
    except (FloodmarkError, TimeoutError) as error:
        sys.exit(f"benchmarks: {error}")
    except KeyboardInterrupt:
        sys.exit("benchmarks: interrupted")
    results = {row: results[row] for row in results if row.name in arguments.only}
    print((report.as_json if arguments.json else report.as_table)(results, upsets))
    if not arguments.json and (arguments.tls or arguments.synced):
        modes = ["TLS"] * arguments.tls + ["every write synced"] * arguments.synced
        print(f"With {' and '.join(modes)}.")
    if arguments.chart:
        arguments.chart.write_text(chart.as_svg(results))


if __name__ == "__main__":
    main()
