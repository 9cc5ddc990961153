"""The commands as a user runs them: what they print, how they end, and what they leave."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pandas
import pytest

from floodmark import Cluster
from floodmark.admin.admin_client import Admin
from floodmark.admin.state import state_folder
from floodmark.pipeline.topic import Topic
from tests.support.commands import finish, run, started, wait_until
from tests.support.pipeline import column, lag, objects, produce
from tests.support.terminal import terminal

EXAMPLE = Path(__file__).parents[2] / "examples" / "flights.py"


@pytest.fixture(autouse=True)
def user_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    Path("a.csv").write_text("name,delay\nZoë,3\nAl,NA\n")


@pytest.fixture
def own_spark(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Temporary files go to the working folder too, so that any litter shows."""
    monkeypatch.setenv("FLOODMARK_SHARED_SPARK", "0")
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def test_a_file_comes_back_as_parquet_with_no_noise_and_no_litter(servers: str) -> None:
    status, output, errors = run("ingest", "a.csv", "--topic", "trip", "--json")
    assert (status, errors) == (0, "")
    counts = {"rows_read": 2, "rows_written": 2, "rows_rejected": 0, "rows_late": 0}
    assert json.loads(output) == {"topic": "trip", **counts, "tombstones_skipped": 0}

    summary = "Rows read: 2. Written to out: 2. Rejected: 0.\n"
    assert run("export", "trip", "--to", "out") == (0, summary, "")
    pandas.testing.assert_frame_equal(pandas.read_parquet("out"), pandas.read_csv("a.csv"))
    assert sorted(os.listdir()) == ["a.csv", "out"]


def test_a_printed_table_holds_no_escape_sequence(servers: str) -> None:
    produce(servers, "printed", [{"text": "\x1b[2J[b]\n", "n": 10}, {"text": "é", "n": None}])
    table = "text             n\n\\x1b[2J[b]\\n    10\né             NULL\n"
    assert run("sql", "SELECT * FROM printed") == (0, table, "")


@pytest.mark.full
def test_three_jobs_follow_each_other_until_they_are_interrupted(servers: str, held) -> None:
    Path("in").mkdir()
    Path("a.csv").rename("in/a.csv")
    query = "SELECT name FROM followed"
    processes = []
    for topic, *command in [
        ("followed", "ingest", "in", "--topic", "followed"),
        ("names", "sql", query, "--into", "names"),
        (None, "export", "names", "--to", "out"),
    ]:
        process = held.enter_context(started(*command, "--checkpoint", command[0], "--follow"))
        processes.append(process)
        if topic is not None:
            wait_until(lambda t=topic: Topic.find(servers, t) and objects(servers, t), process)
    Path("in/b.csv").write_text("name\nBo\n")
    wait_until(
        lambda: Path("export/commits").exists() and len(pandas.read_parquet("out")) == 3, process
    )
    for topic, group in (("followed", "floodmark-names"), ("names", "floodmark-out")):
        wait_until(lambda t=topic, g=group: lag(servers, g, t) == 0, process)
    for process in processes:
        process.terminate()
        status, output, errors = finish(process)
        assert (status, errors) == (0, "")
        assert re.fullmatch(r"Rows read: 3\. Written to .*: 3\. Rejected: 0\.\n", output)


JOB = """
import sys
from pyspark.sql import SparkSession
from floodmark import pipeline

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
pipeline.write(spark.range(int(sys.argv[1])), sys.argv[2])
stream = pipeline.read_stream(pipeline.session(), sys.argv[2])
pipeline.write_stream(stream, "twice", checkpoint="state", available_now=True).awaitTermination()
print(pipeline.read(spark, "twice").count())
"""


@pytest.mark.full
def test_a_job_runs_on_a_temporary_cluster_and_shows_its_own_traceback(own_spark) -> None:
    Path("job.py").write_text(JOB + "raise KeyError('mine')\n")
    status, output, errors = run("run", "job.py", "--temporary", "--", "3", "numbers")
    assert (status, output) == (1, "3\n")
    assert re.fullmatch(r'Traceback.*\n  File "job.py".*\n.*\nKeyError: .mine.\n', errors)
    assert sorted(os.listdir()) == ["a.csv", "job.py", "state"]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("ingest missing.csv --topic t", 1, "missing.csv: No such file"),
        ("ingest a.csv --topic t --conf nonsense", 2, "--conf takes NAME=VALUE"),
        ("ingest a.csv --topic t --master nonsense", 1, "Spark did not start: .*Master"),
        ("ingest a.csv --topic __consumer_offsets", 2, "belongs to the cluster's coordinators"),
        ("export unknown --to out", 1, "there is no topic unknown"),
        ("export known --to .", 1, "is not empty"),
        ("export known --to a.csv", 1, "is not a folder"),
        ("export known --to out --follow", 2, "--follow needs --checkpoint"),
        ("sql query --key k", 2, "need --into"),
        ("sql --into t", 2, "--into needs a query"),
        ("run missing.py", 1, "there is no file missing.py"),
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
@pytest.mark.full
def test_ctrl_c_leaves_nothing_behind(cluster: Cluster, own_spark, sign_of_life: str) -> None:
    with Admin(cluster.bootstrap_servers) as admin:
        admin.create_topic("known", exist_ok=True)
    with started("export", "known", "--to", "out", "-b", cluster.bootstrap_servers) as process:
        wait_until(lambda: list(Path().glob(sign_of_life)), process)
        os.killpg(process.pid, signal.SIGINT)
        assert finish(process) == (1, "", "floodmark: interrupted\n")
    assert os.listdir() == ["a.csv"]


@pytest.mark.full
def test_a_reader_that_leaves_early_is_no_failure(servers: str) -> None:
    with started("sql", "SELECT id FROM range(1000000)", "--json") as process:
        assert process.stdout.readline() == "[\n"
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (0, "")


def test_a_relative_path_in_a_query_is_the_commands_own(servers: str, monkeypatch) -> None:
    Path("odd [1]`").mkdir()
    Path("a.csv").rename("odd [1]`/a.csv")
    monkeypatch.chdir("odd [1]`")
    assert run("sql", "SELECT count(*) AS n FROM csv . `a.csv` x") == (0, "n\n3\n", "")


def test_statements_come_from_standard_input_until_one_fails(servers: str) -> None:
    with started("sql", stdin=subprocess.PIPE) as process:
        output, errors = process.communicate("SELECT ';' AS a; -- b;\nSELEC 2; SELECT 3")
    assert (process.returncode, output) == (2, "a\n;\n")
    assert re.fullmatch("floodmark: .*'SELEC'.*\n", errors)


@pytest.mark.full
def test_the_prompt_outlives_errors_and_ctrl_c_and_remembers(servers: str) -> None:
    produce(servers, "prompted", [{"price": 41}])
    with terminal("sql") as screen:
        screen.type("SELECT nothing;\n", expect="cannot be resolved")
        screen.type("SELECT sum(id % 7) FROM range(10000000000000);\n", expect="Running the query")
        screen.type("\x03", expect="interrupted")
        screen.type("DESCRIBE\n", expect="...> ")
        screen.type("prompted;\n", expect="price     bigint")
        screen.type("SELECT price + 1 FROM prompted;\n", expect="42")
        assert screen.leave() == 0
    with terminal("sql") as screen:
        screen.type("\x1b[A\n", expect="42")
        assert screen.leave() == 0
    assert (state_folder() / "sql-history").stat().st_mode & 0o077 == 0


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


@pytest.mark.full
def test_the_manuals_first_steps_work(servers: str) -> None:
    page = (EXAMPLE.parents[1] / "docs" / "pipeline.md").read_text()
    job, _, commands = re.findall(r"```(?:python|sh)\n(.*?)```", page, re.DOTALL)[:3]
    Path("job.py").write_text(job.replace('"orders"', '"first-orders"'))
    Path("orders.csv").write_text("id,shop\n1,a\n2,b\n")
    for line in ["floodmark run job.py", *commands.splitlines()]:
        status, _, errors = run(*shlex.split(line)[1:])
        assert (status, errors) == (0, ""), line
    assert column(servers, "large", "id") == list(range(990, 1000))
    assert pandas.read_parquet("later-parquet").to_dict("list") == {"id": [2], "shop": ["b"]}
