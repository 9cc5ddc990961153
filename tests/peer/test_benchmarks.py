"""The benchmark runs against Apache Kafka, and reports a loss as a loss."""

import json
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import chart
from benchmarks.measures import Row
from benchmarks.report import as_table
from tests.support.commands import run


def test_the_table_and_the_chart_show_a_loss_as_a_loss():
    rate = Row("rate", "Rate", "MB/s", higher_is_better=True)
    results = {
        rate: {"Floodmark": [40, 50, 90], "Kafka": [100]},
        Row("wait", "Wait < 1", "ms"): {"Floodmark": [1], "Kafka": [2]},
        Row("memory", "Memory", "MB"): {"Floodmark": [11], "Kafka": [10]},
    }
    assert as_table(results, []).splitlines()[2:5] == [
        "| Rate, MB/s | 50 (40 to 90) | 100 | 0.50 |",
        "| Wait < 1, ms | 1 | 2 | 2.00 |",
        "| Memory, MB | 11 | 10 | 0.91 |",
    ]
    strokes = [shape.get("stroke") for shape in ElementTree.fromstring(chart.as_svg(results))]
    assert [each for each in strokes if each in (chart.WIN, chart.LOSS)] == [
        *(chart.LOSS, chart.WIN, chart.LOSS)
    ]


@pytest.mark.full
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_a_quick_run_measures_the_chosen_rows_on_both_systems(in_repository):
    rows = [
        "bulk",
        "read",
        "java-small",
        "frames-read",
        "tiny-zstd",
        "delivery-p50",
        "share",
        "crowd",
        "restart",
    ]
    program = (sys.executable, "-m", "benchmarks")
    status, output, errors = run("--quick", "--json", "--only", *rows, program=program)
    assert status == 0, errors
    measured = json.loads(output)["rows"]
    assert list(measured) == rows
    assert all(row[name]["samples"] for row in measured.values() for name in ("floodmark", "kafka"))


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        (("benchmarks.floor",), 7),
        (("benchmarks.floor", "--synced"), 7),
        (("benchmarks.growth", "--only", "brokers"), 3),
    ],
)
def test_a_quick_run_gives_a_whole_table(in_repository, arguments, rows):
    status, output, errors = run(*arguments, "--quick", program=(sys.executable, "-m"))
    assert status == 0, errors
    assert sum(line.startswith("| ") for line in output.splitlines()) == 1 + rows
