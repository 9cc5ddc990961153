"""The commands as a user runs them: what they print, how they end, and what they leave."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from floodmark import Cluster
from floodmark.admin.client import Admin
from tests.support.commands import finish, run, started, wait_until

EXAMPLE = Path(__file__).parents[2] / "examples" / "flights.py"


@pytest.fixture(autouse=True)
def user_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Temporary files go to the working folder too, so that any litter shows."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("TZ", "Asia/Kathmandu")
    Path("a.csv").write_text("name,delay\nZoë,3\nAl,NA\n")


def test_a_file_comes_back_as_parquet_with_no_noise_and_no_litter(cluster: Cluster) -> None:
    common = ("-b", cluster.bootstrap_servers)
    status, output, errors = run("ingest", "a.csv", "--topic", "trip", "--json", *common)
    assert (status, errors) == (0, "")
    assert json.loads(output) == {"topic": "trip", "rows_written": 2}

    assert run("export", "trip", "--to", "out", *common) == (0, "Wrote 2 rows to out.\n", "")
    pandas.testing.assert_frame_equal(pandas.read_parquet("out"), pandas.read_csv("a.csv"))
    assert sorted(os.listdir()) == ["a.csv", "out"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("ingest missing.csv --topic t", 1, "missing.csv: No such file"),
        ("ingest a.csv --topic t --conf nonsense", 2, "--conf takes NAME=VALUE"),
        ("ingest a.csv --topic t --master nonsense", 1, "Spark did not start: .*Master"),
        ("ingest a.csv --topic __consumer_offsets", 2, "belongs to the cluster's coordinators"),
        ("export unknown --to out", 1, "there is no topic unknown"),
        ("export known --to .", 1, "is not empty"),
        ("export known --to a.csv", 1, "Not a directory"),
    ],
)
def test_a_failure_is_one_line(cluster: Cluster, arguments: str, status: int, cause: str) -> None:
    with Admin(cluster.bootstrap_servers) as admin:
        admin.create_topic("known", exist_ok=True)
    code, output, errors = run(*arguments.split(), "-b", cluster.bootstrap_servers)
    assert (code, output) == (status, "")
    assert re.fullmatch(f"floodmark: .*{cause}.*\n", errors)
    assert os.listdir() == ["a.csv"]


def test_an_unreachable_cluster_is_named() -> None:
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{refusing.getsockname()[1]}"
        status, _, errors = run("ingest", "a.csv", "--topic", "t", "-b", address)
    assert status == 1
    assert re.fullmatch(f"floodmark: .*{address}.*\n", errors)


@pytest.mark.parametrize("sign_of_life", ["floodmark-*/spark.log", "floodmark-*/blockmgr-*"])
def test_ctrl_c_leaves_nothing_behind(cluster: Cluster, sign_of_life: str) -> None:
    with Admin(cluster.bootstrap_servers) as admin:
        admin.create_topic("known", exist_ok=True)
    with started("export", "known", "--to", "out", "-b", cluster.bootstrap_servers) as process:
        wait_until(lambda: list(Path().glob(sign_of_life)), process)
        os.killpg(process.pid, signal.SIGINT)
        assert finish(process) == (1, "", "floodmark: interrupted\n")
    assert os.listdir() == ["a.csv"]


def test_help_does_not_load_spark() -> None:
    check = "import sys, floodmark.cli.main; sys.exit('pyspark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


@pytest.mark.full
def test_the_flights_example_passes() -> None:
    example = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True)
    assert (example.returncode, example.stderr) == (0, "")
    assert re.search(r"UA +58,665 +3\.558", example.stdout)
    assert re.search(r"OO +32 +11\.931", example.stdout)
    assert "without an arrival delay: 9,430" in example.stdout
