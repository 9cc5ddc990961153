"""Prints how Floodmark's costs grow, and its event loop's longest turns."""

import argparse
import signal

from benchmarks.growth import brokers, costs, turns
from benchmarks.measures import FULL, QUICK
from benchmarks.report import machine
from floodmark.cluster.serving import raise_open_file_limit

TABLES = {
    "costs": costs.table,
    "brokers": brokers.table,
    "turns": turns.table,
    "heavy": turns.heavy_table,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="small sizes, to check that it runs")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=TABLES)
    arguments = parser.parse_args()
    raise_open_file_limit()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in arguments.only:
        for line in TABLES[name](QUICK if arguments.quick else FULL):
            print(line, flush=True)
        print()
    print(machine())


if __name__ == "__main__":
    main()
