"""The benchmark runs against Apache Kafka, and reports a loss as a loss."""

import json
import sys

import pytest

from benchmarks.measures import Row
from benchmarks.report import as_table
from tests.support.commands import run


def test_the_table_shows_losses_and_noise_for_what_they_are():
    rate, wait = Row("rate", "Rate", "MB/s", higher_is_better=True), Row("wait", "Wait", "ms")
    results = {
        rate: {"Floodmark": [40, 50, 90], "Kafka": [100]},
        wait: {"Floodmark": [1], "Kafka": [2]},
        Row("memory", "Memory", "MB"): {"Floodmark": [11], "Kafka": [10]},
    }
    assert as_table(results).splitlines()[2:5] == [
        "| Rate, MB/s | 50 (40 to 90) | 100 | 0.50 | worse |",
        "| Wait, ms | 1 | 2 | 0.50 | better |",
        "| Memory, MB | 11 | 10 | 1.10 | level |",
    ]


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_a_quick_run_measures_the_chosen_rows_on_both_systems(in_repository):
    rows = ["bulk", "read", "latency-p50"]
    program = (sys.executable, "-m", "benchmarks")
    status, output, errors = run("--quick", "--json", "--only", *rows, program=program)
    assert status == 0, errors
    measured = json.loads(output)["rows"]
    assert list(measured) == rows
    assert all(row[name]["samples"] for row in measured.values() for name in ("floodmark", "kafka"))
