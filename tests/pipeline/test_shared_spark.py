"""The Spark that commands share: who gets it, and how it and their work end."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from floodmark.pipeline.spark.shared import sockets, specification
from floodmark.pipeline.spark.shared.specification import Specification
from tests.support.commands import finish, living, run, started
from tools.rig import wait_for

JVM = "SELECT reflect('java.lang.management.ManagementFactory', 'getRuntimeMXBean') AS jvm"
ENDLESS = "SELECT sum(id % 7) FROM range(0, 10000000000000, 1, 1)"
AWAIT_JOBS = """
import sys, time
from floodmark.pipeline.progress import Progress
from floodmark.pipeline.spark.commands import command_session

with command_session(None, {}, Progress(), shared=True) as spark:
    tracker = spark.sparkContext.statusTracker()
    print("attached", flush=True)
    for wanted in sys.stdin:
        def stages():
            return filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))
        while sum(each.numActiveTasks for each in stages()) != int(wanted):
            time.sleep(0.02)
        print("so it is", flush=True)
"""
BRIEFLY_IDLE = """
from floodmark.cli.main import main
from floodmark.pipeline.spark.shared import client
client.IDLE_SECONDS = 1
main()
"""


def servers_running():
    status, output, _ = run("spark", "status", "--json")
    assert status == 0
    return json.loads(output)


@pytest.fixture
def no_spark_yet(monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, monkeypatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder)
        sockets.ask_all("stop")


@pytest.mark.full
def test_kill_9_stops_a_commands_work_and_nobody_elses(held):
    program = (sys.executable, "-c", AWAIT_JOBS)
    watcher = held.enter_context(started(program=program, stdin=subprocess.PIPE))
    assert watcher.stdout.readline() == "attached\n"

    def await_tasks(count):
        print(count, file=watcher.stdin, flush=True)
        assert watcher.stdout.readline() == "so it is\n"

    first, second = (held.enter_context(started("sql", ENDLESS)) for _ in range(2))
    await_tasks(2)
    first.kill()
    await_tasks(1)
    assert run("sql", "SELECT 1 AS n") == (0, "n\n1\n", "")
    assert second.poll() is None
    second.send_signal(signal.SIGINT)
    assert finish(second) == (1, "", "floodmark: interrupted\n")
    await_tasks(0)


@pytest.mark.full
def test_commands_that_start_together_share_one_until_it_is_stopped(
    no_spark_yet, held, monkeypatch
):
    (scratch := no_spark_yet / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    assert run("spark", "status") == (0, "No shared Spark is running.\n", "")
    first, second = [held.enter_context(started("sql", JVM)) for _ in range(2)]
    assert finish(first) == finish(second) == run("sql", JVM)
    assert first.returncode == 0
    [server] = servers_running()
    assert sockets.private_folder().stat().st_mode & 0o777 == 0o700

    assert run("spark", "stop")[1].endswith(f"process {server['pid']}) has stopped.\n")
    wait_for(lambda: server["pid"] not in living("pgid"), "its processes to end")
    assert (os.listdir(scratch), os.listdir(sockets.private_folder())) == ([], [])


@pytest.mark.full
def test_it_ends_when_idle_and_one_that_was_killed_is_replaced(no_spark_yet):
    assert run("sql", JVM)[0] == 0
    [killed] = servers_running()
    os.kill(killed["pid"], signal.SIGKILL)
    wait_for(lambda: killed["pid"] not in living("pgid"), "its JVM to end")
    assert run("sql", JVM, program=(sys.executable, "-c", BRIEFLY_IDLE))[0] == 0
    wait_for(lambda: servers_running() == [], "it to end")


@pytest.mark.full
def test_a_folder_that_others_can_open_is_not_used(no_spark_yet):
    sockets.private_folder().chmod(0o755)
    status, output, errors = run("sql", "SELECT 1 AS n")
    (folder,) = no_spark_yet.iterdir()
    folder.chmod(0o700)
    assert (status, output, os.listdir(folder)) == (0, "n\n1\n", [])
    assert "starts a Spark of its own" in errors


def test_whatever_a_jvm_cannot_change_picks_another_spark(tmp_path, monkeypatch):
    def name(**settings):
        return Specification.for_this_command("local[*]", settings).name

    (source := tmp_path / "floodmark/__init__.py").parent.mkdir()
    source.touch()
    monkeypatch.setattr(specification.floodmark, "__file__", str(source))
    names = [name()]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLOODMARK_BOOTSTRAP_SERVERS", "127.0.0.1:1")
    assert name() == names[0]

    names.append(name(memory="4g"))
    for change in [
        lambda: os.utime(source, (0, 0)),
        lambda: monkeypatch.setattr(specification.pyspark, "__version__", "5.0.0"),
        lambda: monkeypatch.setenv("SPARK_CONF_DIR", "floodmark"),
        lambda: (source.parent / "spark-defaults.conf").touch(),
        lambda: monkeypatch.chdir(source.parent),
        lambda: monkeypatch.setenv("AWS_PROFILE", "other"),
        lambda: monkeypatch.setattr(os, "umask", lambda _: 0o777),
    ]:
        change()
        names.append(name())
    assert len(set(names)) == len(names)
