"""The flights, through the three commands, and what must come out."""

import json
import signal
import sys

import duckdb
import pandas

from tests.support.commands import run, started

FLIGHTS = 336_776


class Journey:
    def __init__(self, servers, source, folder, name, *options):
        self.source, self.output = source, folder / "export" / "out"
        self.topic, self.copy = name, f"{name}_copy"
        self.output.parent.mkdir()

        def common(job):
            return ("--checkpoint", folder / job, "-b", servers, "--json", *options)

        keyed = ("--key", "flight", "--partitions", 6)
        self.ingest = ("ingest", source, "--topic", name, *keyed, *common("ingest"))
        self.sql = ("sql", f"SELECT * FROM {name}", "--into", self.copy, *keyed, *common("sql"))
        self.export = ("export", self.copy, "--to", self.output, *common("saved"))

    def check_output(self):
        # In a column of text, NA stays text.
        expected = pandas.read_csv(self.source, parse_dates=["time_hour"]).fillna({"tailnum": "NA"})
        # A stable sort by the key shows that each key's rows have kept their order too.
        found, expected = (
            each.sort_values("flight", kind="stable", ignore_index=True)
            for each in (pandas.read_parquet(self.output), expected)
        )
        pandas.testing.assert_frame_equal(found, expected)
        counting = duckdb.execute("SELECT count(*) FROM read_parquet(?)", [f"{self.output}/**/*"])
        assert counting.fetchone() == (FLIGHTS,)


def rows_written(command, **more):
    status, output, errors = run(*command, **more)
    assert (status, errors) == (0, "")
    counts = json.loads(output)
    assert counts["rows_read"] == counts["rows_written"]
    return counts["rows_written"]


def killed_at(step, command):
    """Only the driver's Python is killed. Its JVM goes on until it notices."""
    with started(step, *command, program=(sys.executable, "-m", "tests.support.dying")) as process:
        output = process.communicate()
        assert process.returncode == -signal.SIGKILL, output
